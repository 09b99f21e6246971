"""Put a summary table beside the paper's."""

from pathlib import Path

from _job import run
from uamp.paper.comparison.agreement import printed_rounding, side_by_side
from uamp.reporting.tables import read_csv, write_csv


def main(ours: Path, paper: Path, out: Path) -> None:
    write_csv(side_by_side(read_csv(ours), read_csv(paper), printed_rounding(paper)), out)


if __name__ == "__main__":
    run(main)
