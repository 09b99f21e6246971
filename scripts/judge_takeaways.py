"""Mark each of the paper's takeaways."""

from pathlib import Path

from _job import run
from uamp.paper.comparison.takeaways import TAKEAWAYS
from uamp.paper.comparison.verdicts import at_a_glance, judge
from uamp.reporting.tables import read_csv, write_csv, write_page


def main(tables: list[Path], paper: Path, csv: Path, html: Path) -> None:
    ours = {path.stem: read_csv(path) for path in tables}
    verdicts = judge(TAKEAWAYS, ours, {path.stem: read_csv(paper / path.name) for path in tables})
    write_csv(verdicts, csv)
    page = at_a_glance(verdicts).assign(case=verdicts["case"])
    write_page(page, "The paper's takeaways, with the cases in which each is true", html)


if __name__ == "__main__":
    run(main)
