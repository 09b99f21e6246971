"""Cross-validate GIN on one dataset."""

from pathlib import Path
from typing import Any

from _job import run
from uamp._util.seeds import derive_seed
from uamp.datasets.public_graph_sets import SOCIAL
from uamp.io.artifacts import make_record, save_arrays
from uamp.io.stored_data import load_graphs
from uamp.models.graph_level.fitting import cross_validate
from uamp.models.graph_level.gin import GIN


def main(
    graphs: Path,
    name: str,
    protocol: str,
    folds: int,
    layers: int,
    hidden: int,
    social_hidden: int,
    learn_eps: int,
    epochs: int,
    learning_rate: float,
    halve_every: int,
    batch_size: int,
    seed: int,
    out: Path,
) -> None:
    data = load_graphs(graphs)
    shape: dict[str, Any] = {"layers": layers, "hidden": hidden, "learn_eps": bool(learn_eps)}
    if name in SOCIAL:  # As published.
        shape |= {"hidden": social_hidden, "readout": "mean"}
    schedule: dict[str, Any] = {"folds": folds, "epochs": epochs, "batch_size": batch_size}
    schedule |= {"learning_rate": learning_rate, "halve_every": halve_every}
    model = GIN.initial(data.width, data.num_classes, **shape, seed=derive_seed(seed, "gin", name))
    result = cross_validate(
        model, data, validation=protocol == "validated", **schedule, seed=derive_seed(seed, "folds", name)
    )
    record = make_record(shape | schedule | {"seed": seed}, dataset=name, protocol=protocol)
    save_arrays(out, record, vars(result))


if __name__ == "__main__":
    run(main)
