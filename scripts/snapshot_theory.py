"""Copy the results of `theory` to a folder of the manual."""

from pathlib import Path

from _job import run
from uamp.paper.snapshot.provenance import copy_files, describe_run
from uamp.reporting.tables import write_text


def main(files: list[Path], page: Path, runs: Path, benchmarks: Path, folder: Path) -> None:
    copy_files({path.name: path for path in files}, folder)
    write_text(
        f"{page.read_text(encoding='utf-8')}\n{describe_run(runs, benchmarks)}\n", folder / "README.md"
    )


if __name__ == "__main__":
    run(main)
