"""Read a user's own files."""

import json
from pathlib import Path

from _job import run
from uamp import read_data
from uamp.datasets.splits import check_fully_labelled
from uamp.io.artifacts import make_record
from uamp.io.stored_data import save_dataset


def main(edges: Path, features: Path, labels: Path, undirected: int, layout: str, out: Path) -> None:
    settings = {"undirected": bool(undirected), **json.loads(layout)}
    data = read_data(edges, features, labels, **settings)
    check_fully_labelled(data, labels)
    save_dataset(data, out, make_record(settings))


if __name__ == "__main__":
    run(main)
