"""Write the table of certified radii."""

from pathlib import Path

from _job import run
from uamp.reporting.tables import radius_rows, write_table


def main(
    theorem1: list[Path],
    cohen: list[Path],
    methods: list[str],
    calculations: list[str],
    paper: Path,
    out: Path,
) -> None:
    write_table(radius_rows(theorem1, cohen, dict(zip(methods, calculations, strict=True))), paper, out)


if __name__ == "__main__":
    run(main)
