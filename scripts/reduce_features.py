"""Reduce a dataset's features by SVD."""

from pathlib import Path

from _job import run
from uamp.datasets.svd import with_reduced_features
from uamp.io.artifacts import make_record
from uamp.io.stored_data import load_dataset, save_dataset
from uamp.paper.models.setup import with_signs


def main(raw: Path, out: Path, components: int | None = None, signs: str = "") -> None:
    reduced = with_signs(with_reduced_features(load_dataset(raw), components), signs)
    save_dataset(reduced, out, make_record({"components": components} | ({"signs": signs} if signs else {})))


if __name__ == "__main__":
    run(main)
