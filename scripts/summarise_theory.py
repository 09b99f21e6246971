"""Write the page of the target `theory`."""

from pathlib import Path

from _job import run
from uamp.paper.lecture.page import theory_page
from uamp.reporting.tables import read_csv, write_text


def main(separation: Path, gin: Path, bounds: Path, out: Path) -> None:
    write_text(theory_page(*map(read_csv, (separation, gin, bounds))), out)


if __name__ == "__main__":
    run(main)
