"""Write the table of accuracies."""

from pathlib import Path

from _job import run
from uamp.reporting.tables import accuracy_rows, write_table


def main(models: list[Path], paper: Path, out: Path) -> None:
    write_table(accuracy_rows(models), paper, out)


if __name__ == "__main__":
    run(main)
