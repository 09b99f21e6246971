"""Write the table of certified radii."""

from pathlib import Path

from _job import run
from uamp.paper.tables.rows import radius_rows
from uamp.paper.tables.summary import write_summary


def main(
    theorem1: list[Path],
    cohen: list[Path],
    methods: list[str],
    calculations: list[str],
    paper: Path,
    out: Path,
    each_seed: Path,
) -> None:
    write_summary(
        radius_rows(theorem1, cohen, dict(zip(methods, calculations, strict=True))), paper, out, each_seed
    )


if __name__ == "__main__":
    run(main)
