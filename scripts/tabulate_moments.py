"""Write the table of the moment methods' errors."""

from pathlib import Path

from _job import run
from uamp.paper.tables.rows import moment_rows
from uamp.paper.tables.summary import write_summary


def main(
    moments: list[Path], methods: list[str], calculations: list[str], paper: Path, out: Path, each_seed: Path
) -> None:
    write_summary(moment_rows(moments, dict(zip(methods, calculations, strict=True))), paper, out, each_seed)


if __name__ == "__main__":
    run(main)
