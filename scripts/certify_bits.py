"""Train a GCN on raw bits, certify all nodes against flips, and attack the test nodes."""

from pathlib import Path

import numpy as np

from _job import run, timed_warm
from uamp import IndependentNoise, Linear, attack, certify, train
from uamp._util.seeds import derive_seed
from uamp.errors import UampError
from uamp.io.artifacts import load_arrays, load_record, make_record, save_arrays
from uamp.io.stored_data import load_dataset


def main(raw: Path, split: Path, out: Path) -> None:
    data, training, seed = load_dataset(raw), load_arrays(split)["training"], load_record(split)["seed"]
    model = train(data.graph, data.features, data.labels, nodes=training, seed=derive_seed(seed, "bits"))
    problem, test = (model, data.graph, data.features), np.flatnonzero(~training)
    proved, seconds = timed_warm(certify, *problem, IndependentNoise(0), method=Linear(norm=0, limits=(0, 1)))
    _, l2_seconds = timed_warm(certify, *problem, IndependentNoise(0))
    found = attack(*problem, norm=0, limits=(0, 1), nodes=test, dtype=np.float64)
    if (proved.radius[test] >= found.radius)[np.isfinite(found.radius)].any():
        raise UampError("an attack lies inside a proved radius, which is a bug")
    arrays = {
        "nodes": test,
        "correct": found.label == data.labels[test],
        "linear": proved.radius[test],
        "attack": found.radius,
    }
    save_arrays(out, make_record({"seed": seed}, seconds=seconds, l2_seconds=l2_seconds), arrays)


if __name__ == "__main__":
    run(main)
