"""Parse a dataset's downloaded files."""

from pathlib import Path

from _job import run
from uamp.artifacts import make_record
from uamp.data.dataset import save_dataset
from uamp.data.formats import read_dataset


def main(name: str, files: list[Path], checksums: list[str], out: Path) -> None:
    dataset = read_dataset(name, dict(zip(files, checksums, strict=True)))
    save_dataset(dataset, out, make_record({"checksums": checksums}))


if __name__ == "__main__":
    run(main)
