"""Attack some nodes of a model."""

from pathlib import Path

import numpy as np

from _job import run, timed_warm
from uamp import attack
from uamp._util.seeds import derive_seed
from uamp.io.artifacts import load_arrays, make_record, save_arrays
from uamp.io.models.files import read_model
from uamp.io.shards import in_shard
from uamp.io.stored_data import load_dataset


def main(dataset: Path, model: Path, nodes: Path, out: Path, shard: str | None = None) -> None:
    data, (gcn, about), chosen = (
        load_dataset(dataset),
        read_model(model),
        in_shard(load_arrays(nodes)["nodes"], shard),
    )
    own_seed = derive_seed(about["seed"], "attack", about["model"])
    found, seconds = timed_warm(
        attack, gcn, data.graph, data.features, nodes=chosen, dtype=np.float64, seed=own_seed
    )
    record = make_record({"seed": about["seed"]}, model=about["model"], seconds=seconds)
    save_arrays(out, record, {"nodes": found.nodes, "radius": found.radius, "new_label": found.new_label})


if __name__ == "__main__":
    run(main)
