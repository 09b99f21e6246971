"""Download a dataset's files into a folder."""

from pathlib import Path

from _job import run
from uamp.data.download import download


def main(urls: list[str], checksums: list[str], mirror: str, retries: int, out: Path) -> None:
    for url, sha256 in zip(urls, checksums, strict=True):
        download(url, sha256, out / Path(url).name, mirror=mirror or None, retries=retries)


if __name__ == "__main__":
    run(main)
