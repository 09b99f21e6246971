"""Reduce a dataset's features by SVD."""

from dataclasses import replace
from pathlib import Path

from _job import run
from uamp.artifacts import make_record
from uamp.data.dataset import load_dataset, save_dataset
from uamp.data.reduction import reduce_features


def main(raw: Path, components: int, out: Path) -> None:
    data = load_dataset(raw)
    reduced = replace(data, features=reduce_features(data.features, components))
    save_dataset(reduced, out, make_record({"components": components}))


if __name__ == "__main__":
    run(main)
