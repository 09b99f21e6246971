"""Certify a model's majority vote by randomized smoothing."""

from pathlib import Path

import numpy as np

from _job import run, timed_warm
from uamp import smooth
from uamp._util.seeds import derive_seed
from uamp.io.artifacts import make_record, save_arrays
from uamp.io.models.files import read_model
from uamp.io.shards import in_shard
from uamp.io.stored_data import load_dataset, load_noise
from uamp.noise.kinds import whole_distribution


def main(
    dataset: Path,
    noise: Path,
    model: Path,
    delta: float,
    selection_draws: int,
    draws: int,
    out: Path,
    shard: str | None = None,
) -> None:
    data, (gcn, about) = load_dataset(dataset), read_model(model)
    sigma = whole_distribution(load_noise(noise), data.graph, data.features).mean_std()
    settings = {"sigma": sigma, "delta": delta, "selection_draws": selection_draws, "draws": draws}
    own_seed = derive_seed(about["seed"], "smoothing", about["model"], shard)
    nodes = in_shard(np.arange(data.graph.num_nodes), shard)
    certificate, seconds = timed_warm(
        smooth, gcn, data.graph, data.features, **settings, seed=own_seed, nodes=nodes
    )
    record = make_record(
        settings | {"seed": about["seed"]},
        model=about["model"],
        guarantee=certificate.guarantee,
        seconds=seconds,
    )
    save_arrays(out, record, {"label": certificate.label, "radius": certificate.radius})


if __name__ == "__main__":
    run(main)
