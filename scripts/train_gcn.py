"""Train one GCN."""

from pathlib import Path

from _job import run, timed
from uamp.artifacts import derive_seed, load_arrays, load_record, make_record
from uamp.data.dataset import load_dataset
from uamp.models.files import write_model
from uamp.models.training import accuracies, initial_gcn, train
from uamp.paper.seeds import PAPER
from uamp.paper.streams import paper_gcn


def main(
    dataset: Path,
    split: Path,
    name: str,
    layers: int,
    activation: str,
    hidden: int,
    epochs: int,
    learning_rate: float,
    out: Path,
) -> None:
    data, training = load_dataset(dataset), load_arrays(split)["training"]
    widths = [data.features.shape[1], *[hidden] * layers, data.num_classes]
    if (seed := load_record(split)["seed"]) == PAPER:
        initial = paper_gcn(widths, activation, synthetic=name == "synthetic")
    else:
        initial = initial_gcn(widths, activation, seed=derive_seed(seed, "weights", name, layers, activation))
    problem = data.graph, data.features, data.labels, training
    model, seconds = timed(train, initial, *problem, epochs=epochs, learning_rate=learning_rate)
    record = make_record(
        {"epochs": epochs, "learning_rate": learning_rate, "seed": seed},
        model={"dataset": name, "model": "gcn", "layers": layers, "hidden": hidden, "activation": activation},
        accuracies=accuracies(model, *problem),
        seconds=seconds,
    )
    write_model(model, out, record)


if __name__ == "__main__":
    run(main)
