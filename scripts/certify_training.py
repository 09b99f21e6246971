"""Train a GCN on raw features in one way, and certify its test nodes by proof and by smoothing."""

from pathlib import Path

import numpy as np

from _job import run
from uamp.io.artifacts import load_arrays, load_record, make_record, save_arrays
from uamp.io.stored_data import load_dataset
from uamp.paper.models.robust_training import certify_recipe


def main(
    raw: Path,
    split: Path,
    recipe: str,
    delta: float,
    selection_draws: int,
    draws: int,
    tuning_draws: int,
    least_kept: float,
    out: Path,
) -> None:
    data, training = load_dataset(raw), load_arrays(split)["training"]
    settings = {
        "delta": delta,
        "selection_draws": selection_draws,
        "draws": draws,
        "tuning_draws": tuning_draws,
        "least_kept": least_kept,
        "seed": load_record(split)["seed"],
    }
    certificates, sigmas = certify_recipe(recipe, data, training, **settings)
    arrays = {
        "nodes": np.flatnonzero(~training),
        "true_label": data.labels[~training],
        "methods": list(certificates),
        "label": [each.label for each in certificates.values()],
        "radius": [each.radius for each in certificates.values()],
    }
    save_arrays(out, make_record(settings, recipe=recipe, sigmas=sigmas), arrays)


if __name__ == "__main__":
    run(main)
