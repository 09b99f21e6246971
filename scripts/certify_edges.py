"""Train a GCN on raw features, and certify the test nodes against deleted edges, also by smoothing."""

from pathlib import Path
from typing import Any

import numpy as np

from _job import run, timed
from uamp import EdgeNoise, edge_radius, smooth_bits, train
from uamp._util.seeds import derive_seed
from uamp.io.artifacts import load_arrays, load_record, make_record, save_arrays
from uamp.io.stored_data import load_dataset

DROPS = 0.5, 0.8  # Smoothing is more accurate with the first, and can reach farther with the second.


def main(raw: Path, split: Path, budget: int, draws: int, delta: float, out: Path) -> None:
    data, training, seed = load_dataset(raw), load_arrays(split)["training"], load_record(split)["seed"]
    model = train(data.graph, data.features, data.labels, nodes=training, seed=derive_seed(seed, "bits"))
    problem, test = (model, data.graph, data.features), np.flatnonzero(~training)
    proved, seconds = timed(edge_radius, *problem, budget=budget, nodes=test)
    settings: dict[str, Any] = {"delta": delta, "draws": draws, "seed": derive_seed(seed, "edges")}
    votes = [smooth_bits(*problem, EdgeNoise(drop), nodes=test, **settings) for drop in DROPS]
    arrays = {
        "nodes": test,
        "budget": np.array(budget),
        "correct": proved.label == data.labels[test],
        "radius": proved.radius,
        "attack": proved.attack,
        "drop": np.array(DROPS),
        "vote_correct": np.array([vote.label == data.labels[test] for vote in votes]),
        "vote_radius": np.array([vote.deletions for vote in votes]),
    }
    save_arrays(out, make_record(settings | {"seed": seed}, seconds=seconds), arrays)


if __name__ == "__main__":
    run(main)
