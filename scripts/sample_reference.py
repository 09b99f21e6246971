"""Estimate the logits' moments by control-variate sampling."""

from pathlib import Path

import numpy as np

from _job import run, timed_warm
from uamp import Sampling, propagate
from uamp._util.seeds import derive_seed
from uamp.io.artifacts import make_record
from uamp.io.models.files import read_model
from uamp.io.shards import in_shard
from uamp.io.stored_data import load_dataset, load_noise
from uamp.moments.result import save_moments


def main(
    dataset: Path,
    noise: Path,
    model: Path,
    draws: int,
    full_covariance_limit: int,
    out: Path,
    shard: str | None = None,
) -> None:
    data, (gcn, about) = load_dataset(dataset), read_model(model)
    nodes, seed = in_shard(np.arange(data.graph.num_nodes), shard), about["seed"]
    method = Sampling(
        draws=draws, seed=derive_seed(seed, "reference", about["model"], shard), control_variate=True
    )
    covariance = "full" if not shard and len(nodes) * gcn.num_classes <= full_covariance_limit else "node"
    problem = gcn, data.graph, data.features, load_noise(noise)
    moments, seconds = timed_warm(propagate, *problem, method=method, nodes=nodes, covariance=covariance)
    settings = {"draws": draws, "full_covariance_limit": full_covariance_limit, "seed": seed}
    save_moments(moments, out, make_record(settings, model=about["model"], seconds=seconds))


if __name__ == "__main__":
    run(main)
