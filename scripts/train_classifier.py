"""Train one of the lecture's two classifiers of whole graphs."""

from pathlib import Path
from typing import Any

from _job import run
from uamp._util.seeds import derive_seed
from uamp.datasets.splits import split_graphs
from uamp.io.artifacts import make_record
from uamp.io.models.classifier_files import save_trained
from uamp.io.stored_data import load_graphs
from uamp.models.graph_level.fitting import train_classifier
from uamp.models.graph_level.lecture import KINDS


def main(
    graphs: Path,
    name: str,
    kind: str,
    layers: int,
    hidden: int,
    epochs: int,
    learning_rate: float,
    batch_size: int,
    training_share: float,
    seed: int,
    out: Path,
) -> None:
    data, own_seed = load_graphs(graphs), derive_seed(seed, "weights", name, kind, layers)
    training = split_graphs(len(data), training_share, seed=derive_seed(seed, "split", name))
    initial = KINDS[kind].initial(data.width, data.num_classes, hidden=hidden, layers=layers, seed=own_seed)
    schedule: dict[str, Any] = {"epochs": epochs, "learning_rate": learning_rate, "batch_size": batch_size}
    model = train_classifier(initial, data[training], **schedule, seed=derive_seed(own_seed, "batches"))
    case = {"dataset": name, "model": kind, "layers": layers}
    save_trained(model, training, out, make_record(schedule | {"seed": seed}, model=case))


if __name__ == "__main__":
    run(main)
