"""Bound a GCN's test error under noise, by hold-out and by PAC-Bayes."""

from pathlib import Path

from _job import run, timed
from uamp._util.seeds import derive_seed
from uamp.datasets.splits import random_split
from uamp.generalization.transductive.bounds import transductive_bounds
from uamp.io.artifacts import load_arrays, load_record, make_record, save_arrays
from uamp.io.stored_data import load_dataset, load_noise
from uamp.models.architectures.gcn import initial_gcn
from uamp.paper.models.setup import PAPER, GCNSize


def main(
    dataset: Path,
    split: Path,
    noise: Path,
    name: str,
    layers: int,
    activation: str,
    hidden: int,
    epochs: int,
    learning_rate: float,
    prior_share: float,
    delta: float,
    draws: int,
    out: Path,
) -> None:
    data, training, drawn = load_dataset(dataset), load_arrays(split)["training"], load_record(split)
    if (seed := drawn["seed"]) == PAPER:
        # The authors chose the width and epochs by test accuracy on their split, so the proofs need another.
        share = drawn["settings"]["training_share"]
        training = random_split(len(training), share, seed=derive_seed(seed, "fresh split", name))
    size = GCNSize(name, layers, hidden, activation)
    model = size.columns()
    initial = initial_gcn(size.widths(data), activation, seed=derive_seed(seed, "prior", model))
    settings = {
        "epochs": epochs,
        "learning_rate": learning_rate,
        "prior_share": prior_share,
        "delta": delta,
        "draws": draws,
    }
    problem = initial, data, load_noise(noise), training
    bounds, seconds = timed(
        transductive_bounds, *problem, **settings, seed=derive_seed(seed, "transductive", model)
    )
    record = make_record(settings | {"seed": seed}, model=model, bounds=bounds, seconds=seconds)
    save_arrays(out, record, {})


if __name__ == "__main__":
    run(main)
