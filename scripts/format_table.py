"""Write one of the paper's numbered tables."""

from pathlib import Path

from _job import run
from uamp.paper.tables.numbered import numbered_table, write_numbered_table
from uamp.reporting.tables import read_csv


def main(summary: Path, paper: Path, number: int, source: int, csv: Path, tex: Path, html: Path) -> None:
    table = numbered_table(number, source, summary.stem, read_csv(summary), read_csv(paper))
    write_numbered_table(number, summary.stem, table, csv, tex, html)


if __name__ == "__main__":
    run(main)
