"""Write the table of bounds on the test error."""

from pathlib import Path

from _job import run
from uamp.paper.tables.rows import transductive_rows
from uamp.paper.tables.summary import write_summary


def main(bounds: list[Path], out: Path, each_seed: Path) -> None:
    write_summary(transductive_rows(bounds), None, out, each_seed)


if __name__ == "__main__":
    run(main)
