"""Bound a GCN's test error under noise, by hold-out and by PAC-Bayes."""

from pathlib import Path

from _job import run, timed
from uamp.artifacts import derive_seed, load_arrays, load_record, make_record, save_arrays
from uamp.data.dataset import load_dataset, load_noise, random_split
from uamp.generalization.transductive import transductive_bounds
from uamp.models.training import initial_gcn
from uamp.paper.seeds import PAPER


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
    model = {"dataset": name, "model": "gcn", "layers": layers, "hidden": hidden, "activation": activation}
    widths = [data.features.shape[1], *[hidden] * layers, data.num_classes]
    initial = initial_gcn(widths, activation, seed=derive_seed(seed, "prior", model))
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
