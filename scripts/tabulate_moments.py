"""Write the table of the moment methods' errors."""

from pathlib import Path

from _job import run
from uamp.reporting.tables import moment_rows, write_table


def main(moments: list[Path], methods: list[str], calculations: list[str], paper: Path, out: Path) -> None:
    write_table(moment_rows(moments, dict(zip(methods, calculations, strict=True))), paper, out)


if __name__ == "__main__":
    run(main)
