"""Evaluate both sides of Theorem 6, as published and corrected."""

from functools import partial
from pathlib import Path

import numpy as np

from _job import run
from uamp import SGC
from uamp._util.seeds import derive_seed
from uamp.generalization.inductive.gap import Evidence
from uamp.generalization.inductive.task import InductiveTask
from uamp.io.artifacts import load_arrays, load_record, make_record, save_arrays
from uamp.io.models.files import read_model
from uamp.io.stored_data import load_dataset, load_noise
from uamp.paper.metrics.published_bound import (
    covering_curve,
    redrawn_distances,
    variant_rows,
    with_standard_errors,
)
from uamp.paper.models.setup import EDGELESS


def main(
    dataset: Path,
    split: Path,
    unseen: list[Path],
    noise: Path,
    model: Path,
    pairs: Path,
    eps: float,
    covering_eps: list[float],
    delta: float,
    draws: int,
    out: Path,
) -> None:
    sgc, about = read_model(model)
    assert isinstance(sgc, SGC)
    edgeless = about["model"].get("protocol") == EDGELESS
    task = InductiveTask.of(
        load_dataset(dataset), load_arrays(split)["training"], [*map(load_dataset, unseen)], edgeless=edgeless
    )
    own_seed, distances = derive_seed(about["seed"], "losses", about["model"]), load_arrays(pairs)
    gather = partial(Evidence.gather, sgc, task, load_noise(noise), draws=draws)
    evidence = gather(smallest_eps=min(eps, *covering_eps), seed=own_seed)
    evaluate = partial(
        variant_rows, sgc, eps=eps, delta=delta, chi=load_record(split).get("second_draw_size")
    )
    rng = np.random.default_rng(derive_seed(own_seed, "redraws"))
    redrawn = [
        evaluate(gather(smallest_eps=eps, seed=int(rng.integers(2**32))), other)
        for other in redrawn_distances(distances, rng)
    ]
    record = make_record(
        {"eps": eps, "delta": delta, "draws": draws, "seed": about["seed"]},
        model=about["model"],
        accuracies=about["accuracies"],
        variants=with_standard_errors(evaluate(evidence, distances), redrawn),
    )
    curve = covering_curve(sgc, evidence, evidence.gap(eps, delta).theorem6, covering_eps)
    save_arrays(out, record, {column: [row[column] for row in curve] for column in curve[0]})


if __name__ == "__main__":
    run(main)
