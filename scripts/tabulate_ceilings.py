"""Write the table of the proofs against the ceiling."""

from pathlib import Path

from _job import run
from uamp.paper.tables.rows import ceiling_rows
from uamp.paper.tables.summary import write_summary


def main(radii: list[Path], out: Path, each_seed: Path) -> None:
    write_summary(ceiling_rows(radii), None, out, each_seed)


if __name__ == "__main__":
    run(main)
