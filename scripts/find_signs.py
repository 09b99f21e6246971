"""Find the signs of one real graph's singular vectors."""

from pathlib import Path

from _job import run
from uamp.datasets.svd import with_reduced_features
from uamp.io.stored_data import load_dataset
from uamp.paper.models.sign_search import COMPONENTS, find_signs, printed_models
from uamp.reporting.tables import read_csv, write_csv


def main(raw: Path, name: str, paper: Path, out: Path) -> None:
    models = printed_models(name, read_csv(paper / "accuracy.csv"), read_csv(paper / "radii.csv"))
    evidence = find_signs(with_reduced_features(load_dataset(raw), COMPONENTS), models)
    evidence.insert(0, "dataset", name)
    write_csv(evidence, out)


if __name__ == "__main__":
    run(main)
