"""Write a table of Theorem 6's two sides."""

from pathlib import Path

from _job import run
from uamp.paper.tables.rows import bound_rows
from uamp.paper.tables.summary import write_summary


def main(bounds: list[Path], out: Path, each_seed: Path, paper: Path | None = None) -> None:
    write_summary(bound_rows(bounds), paper, out, each_seed)


if __name__ == "__main__":
    run(main)
