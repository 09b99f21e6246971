"""Parse a dataset's downloaded files."""

from pathlib import Path

from _job import run
from uamp.artifacts import make_record
from uamp.data.dataset import save_dataset
from uamp.data.formats import read_dataset


def main(name: str, folder: Path, urls: list[str], checksums: list[str], out: Path) -> None:
    sources = dict(zip(urls, checksums, strict=True))
    dataset = read_dataset(name, {folder / Path(url).name: sha256 for url, sha256 in sources.items()})
    save_dataset(dataset, out, make_record({"sources": sources}))


if __name__ == "__main__":
    run(main)
