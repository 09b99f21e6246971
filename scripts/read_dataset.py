"""Parse a dataset's downloaded files."""

from pathlib import Path

from _job import run
from uamp.datasets.public import read_dataset
from uamp.io.artifacts import make_record
from uamp.io.stored_data import save_dataset


def main(name: str, files: list[Path], checksums: list[str], out: Path) -> None:
    dataset = read_dataset(name, dict(zip(files, checksums, strict=True)))
    save_dataset(dataset, out, make_record({"checksums": checksums}))


if __name__ == "__main__":
    run(main)
