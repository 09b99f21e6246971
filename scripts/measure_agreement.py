"""Summarise how far the results are from the paper's."""

from pathlib import Path

from _job import run
from uamp.paper.comparison.agreement import agreement
from uamp.reporting.tables import read_csv, write_csv, write_page


def main(comparisons: list[Path], csv: Path, html: Path) -> None:
    table = agreement({path.stem: read_csv(path) for path in comparisons})
    write_csv(table, csv)
    write_page(table, "Agreement with the paper", html)


if __name__ == "__main__":
    run(main)
