"""Train one GCN."""

from pathlib import Path

from _job import run, timed
from uamp._util.seeds import derive_seed
from uamp.io.artifacts import load_arrays, load_record, make_record
from uamp.io.models.files import write_model
from uamp.io.stored_data import load_dataset
from uamp.models.architectures.gcn import initial_gcn
from uamp.models.training.node_classifier import accuracies, train
from uamp.paper.models.setup import PAPER, GCNSize
from uamp.paper.models.streams import paper_gcn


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
    size = GCNSize(name, layers, hidden, activation)
    if (seed := load_record(split)["seed"]) == PAPER:
        initial = paper_gcn(size.widths(data), activation, synthetic=name == "synthetic")
    else:
        initial = initial_gcn(
            size.widths(data), activation, seed=derive_seed(seed, "weights", name, layers, activation)
        )
    problem = data.graph, data.features, data.labels, training
    model, seconds = timed(train, initial, *problem, epochs=epochs, learning_rate=learning_rate)
    record = make_record(
        {"epochs": epochs, "learning_rate": learning_rate, "seed": seed},
        model=size.columns(),
        accuracies=accuracies(model, *problem),
        seconds=seconds,
    )
    write_model(model, out, record)


if __name__ == "__main__":
    run(main)
