"""Copy a run's main tables and figures to a folder of the manual."""

from pathlib import Path

from _job import run
from uamp.paper.snapshot.page import write_snapshot


def main(files: list[Path], comparisons: list[Path], runs: Path, benchmarks: Path, folder: Path) -> None:
    named = {path.name: path for path in files} | {
        f"{path.stem}-vs-paper{path.suffix}": path for path in comparisons
    }
    write_snapshot(named, runs, benchmarks, folder)


if __name__ == "__main__":
    run(main)
