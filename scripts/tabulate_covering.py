"""Write the table of covering numbers."""

from pathlib import Path

from _job import run
from uamp.paper.tables.rows import covering_rows
from uamp.paper.tables.summary import write_summary


def main(bounds: list[Path], out: Path, each_seed: Path) -> None:
    write_summary(covering_rows(bounds), None, out, each_seed)


if __name__ == "__main__":
    run(main)
