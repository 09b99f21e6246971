"""Certify the test nodes by randomized smoothing, at a sigma chosen on the training nodes."""

from pathlib import Path

from _job import run, timed
from uamp import smooth
from uamp._util.seeds import derive_seed
from uamp.certificates.smoothing.best_sigma import choose_sigma
from uamp.datasets.splits import sample_nodes
from uamp.io.artifacts import load_arrays, make_record, save_arrays
from uamp.io.models.files import read_model
from uamp.io.shards import in_shard
from uamp.io.stored_data import load_dataset, load_noise
from uamp.noise.kinds import whole_distribution


def main(
    dataset: Path,
    noise: Path,
    split: Path,
    model: Path,
    nodes: Path,
    delta: float,
    selection_draws: int,
    draws: int,
    tuning_nodes: int,
    tuning_draws: int,
    least_kept: float,
    out: Path,
    shard: str | None = None,
) -> None:
    data, (gcn, about) = load_dataset(dataset), read_model(model)
    tuning_seed = derive_seed(about["seed"], "sigma", about["model"])  # All shards choose the same sigma.
    sigma = choose_sigma(
        gcn,
        data,
        sample_nodes(load_arrays(split)["training"], tuning_nodes, seed=tuning_seed),
        start=whole_distribution(load_noise(noise), data.graph, data.features).mean_std(),
        least_kept=least_kept,
        delta=delta,
        draws=tuning_draws,
        seed=tuning_seed,
    )
    settings = {"sigma": sigma, "delta": delta, "selection_draws": selection_draws, "draws": draws}
    own_seed = derive_seed(about["seed"], "tuned smoothing", about["model"], shard)
    chosen = in_shard(load_arrays(nodes)["nodes"], shard)
    vote, seconds = timed(smooth, gcn, data.graph, data.features, **settings, seed=own_seed, nodes=chosen)
    tuning = {"tuning_nodes": tuning_nodes, "tuning_draws": tuning_draws, "least_kept": least_kept}
    record = make_record(
        settings | tuning | {"seed": about["seed"]},
        model=about["model"],
        guarantee=vote.guarantee,
        seconds=seconds,
    )
    save_arrays(out, record, {"nodes": chosen, "label": vote.label, "radius": vote.radius})


if __name__ == "__main__":
    run(main)
