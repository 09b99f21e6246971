"""Write the table of accuracies."""

from pathlib import Path

from _job import run
from uamp.paper.tables.rows import accuracy_rows
from uamp.paper.tables.summary import write_summary


def main(
    models: list[Path], paper: Path, out: Path, each_seed: Path, averaged_seeds: int | None = None
) -> None:
    write_summary(accuracy_rows(models), paper, out, each_seed, averaged_seeds)


if __name__ == "__main__":
    run(main)
