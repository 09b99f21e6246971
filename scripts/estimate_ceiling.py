"""Attack a sample of the test nodes under noise, and run `quadratic` on them."""

from pathlib import Path

import numpy as np

from _job import run, timed
from uamp import Quadratic, attack, certify
from uamp._util.seeds import derive_seed
from uamp.datasets.splits import sample_nodes
from uamp.io.artifacts import load_arrays, load_record, make_record, save_arrays
from uamp.io.models.files import read_model
from uamp.io.stored_data import load_dataset, load_noise


def main(
    dataset: Path,
    noise: Path,
    model: Path,
    certificates: Path,
    attacked: Path,
    nodes: int,
    draws: int,
    max_units: int,
    out: Path,
) -> None:
    data, (gcn, about), added = load_dataset(dataset), read_model(model), load_noise(noise)
    proved, noiseless = load_arrays(certificates), load_arrays(attacked)["radius"]
    delta, seed = (
        load_record(certificates)["settings"]["delta"],
        derive_seed(about["seed"], "ceiling", about["model"]),
    )
    rows = sample_nodes((proved["label"] == proved["true_label"]) & np.isfinite(noiseless), nodes, seed=seed)
    arrays = {"nodes": proved["nodes"][rows], "attack": noiseless[rows], "linear": proved["linear"][rows]}
    problem, options, seconds = (
        (gcn, data.graph, data.features),
        {"delta": delta, "nodes": arrays["nodes"]},
        {},
    )
    if len(rows):
        found, seconds["ceiling"] = timed(
            attack, *problem, noise=added, draws=draws, dtype=np.float64, seed=seed, **options
        )
        arrays |= {"ceiling": found.radius, "interval": found.interval}
    if len(rows) and about["model"]["activation"] == "relu":
        tighter, seconds["quadratic"] = timed(
            certify, *problem, added, method=Quadratic(max_units=max_units), **options
        )
        arrays["quadratic"] = tighter.radius
    settings = {"delta": delta, "draws": draws, "max_units": max_units, "seed": about["seed"]}
    save_arrays(out, make_record(settings, model=about["model"], seconds=seconds), arrays)


if __name__ == "__main__":
    run(main)
