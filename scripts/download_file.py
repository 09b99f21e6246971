"""Download one file."""

from pathlib import Path

from _job import run
from uamp.datasets.download import download


def main(url: str, sha256: str, mirror: str, retries: int, out: Path) -> None:
    download(url, sha256, out, mirror=mirror or None, retries=retries)


if __name__ == "__main__":
    run(main)
