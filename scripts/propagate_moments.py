"""Compute the logits' moments by one method, and their errors against the reference."""

from dataclasses import replace
from pathlib import Path

from _job import run, timed_warm
from uamp import Sampling, propagate
from uamp._util.seeds import derive_seed
from uamp.io.artifacts import load_record, make_record
from uamp.io.models.files import read_model
from uamp.io.stored_data import load_dataset, load_noise
from uamp.moments.result import load_moments, save_moments
from uamp.paper.metrics.moment_errors import moment_errors


def main(
    dataset: Path,
    noise: Path,
    model: Path,
    reference: Path,
    method: str,
    out: Path,
    draws: int = 0,
    shard: str | None = None,
) -> None:
    data, (gcn, about) = load_dataset(dataset), read_model(model)
    baseline = load_moments(reference)
    sampled, seed = method == "sampling", about["seed"]
    chosen = (
        Sampling(draws=draws, seed=derive_seed(seed, method, about["model"], shard)) if sampled else method
    )
    problem = gcn, data.graph, data.features, load_noise(noise)
    moments, seconds = timed_warm(
        propagate,
        *problem,
        method=chosen,
        nodes=baseline.nodes,
        covariance="node" if baseline.cov is None else "full",
    )
    record = make_record(
        {"method": method, "seed": seed} | ({"draws": draws} if sampled else {}),
        model=about["model"],
        errors=moment_errors(moments, baseline),
        seconds=seconds,
        reference_seconds=load_record(reference)["seconds"],
    )
    save_moments(replace(moments, cov=None), out, record)


if __name__ == "__main__":
    run(main)
