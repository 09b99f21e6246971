"""Train one SGC, inductively."""

from pathlib import Path

from _job import run, timed
from uamp._util.seeds import derive_seed
from uamp.generalization.inductive.task import InductiveTask
from uamp.io.artifacts import load_arrays, load_record, make_record
from uamp.io.models.files import write_model
from uamp.io.stored_data import load_dataset
from uamp.models.architectures.gcn import initial_sgc
from uamp.models.training.node_classifier import train
from uamp.paper.models.setup import EDGELESS, PAPER
from uamp.paper.models.streams import paper_sgc


def main(
    dataset: Path,
    split: Path,
    unseen: list[Path],
    name: str,
    layers: int,
    activation: str,
    epochs: int,
    learning_rate: float,
    out: Path,
    edgeless: int = 0,
) -> None:
    task = InductiveTask.of(
        load_dataset(dataset),
        load_arrays(split)["training"],
        [*map(load_dataset, unseen)],
        edgeless=bool(edgeless),
    )
    data, nodes = task.fitted
    output = None if activation == "linear" else activation
    shape = data.features.shape[1], data.num_classes
    if (seed := load_record(split)["seed"]) == PAPER:
        initial = paper_sgc(*shape, hops=layers, activation=output)
    else:
        own_seed = derive_seed(seed, "weights", name, "sgc", layers)
        initial = initial_sgc(*shape, hops=layers, activation=output, seed=own_seed)
    problem = data.graph, data.features, data.labels, nodes
    model, seconds = timed(train, initial, *problem, epochs=epochs, learning_rate=learning_rate)
    record = make_record(
        {"epochs": epochs, "learning_rate": learning_rate, "seed": seed},
        model={"dataset": name, "model": "sgc", "layers": layers, "activation": output}
        | ({"protocol": EDGELESS} if edgeless else {}),
        accuracies=task.accuracies(model),
        seconds=seconds,
    )
    write_model(model, out, record)


if __name__ == "__main__":
    run(main)
