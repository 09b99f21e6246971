"""Copy the results of `theory` to a folder of the manual."""

from pathlib import Path

from _job import run
from uamp.paper.snapshot.provenance import write_folder


def main(files: list[Path], page: Path, runs: Path, benchmarks: Path, folder: Path) -> None:
    write_folder(
        page.read_text(encoding="utf-8"), {path.name: path for path in files}, runs, benchmarks, folder
    )


if __name__ == "__main__":
    run(main)
