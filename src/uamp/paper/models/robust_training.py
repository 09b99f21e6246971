"""Ways to train a GCN on raw features, and what the proof and smoothing certify for each."""

from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Bool

from uamp._util.seeds import derive_seed
from uamp.certificates.certificate import Certificate
from uamp.certificates.certification import certify
from uamp.certificates.smoothing.best_sigma import choose_sigma
from uamp.certificates.smoothing.cohen import smooth
from uamp.graphs.dataset import Dataset
from uamp.models.training.early_stopping import hold_out
from uamp.models.training.train import train
from uamp.noise.kinds import IndependentNoise

# Chosen by cross-validation within Cora's training nodes: see docs/tasks/training.md.
RECIPES: dict[str, dict[str, Any]] = {
    "plain": {},
    "decay": {"weight_decay": 0.02},
    "noise": {"weight_decay": 0.01, "noise": IndependentNoise(0.5)},
    "bound": {"weight_decay": 0.005, "radius": 2, "bound_share": 0.1},
}
PROOFS = ["linear"]
TUNING_SHARE = 1 / 3
LEAST_SIGMA = 1 / 16


def certify_recipe(
    recipe: str,
    data: Dataset,
    training: Bool[np.ndarray, " nodes"],
    *,
    delta: float,
    selection_draws: int,
    draws: int,
    tuning_draws: int,
    least_kept: float,
    seed: int,
) -> tuple[dict[str, Certificate], dict[str, float]]:
    """The test nodes' certificates and smoothing's sigmas, by method. All recipes start from one model."""
    seed_of = partial(derive_seed, seed, "robust training")
    fit = partial(train, data.graph, data.features, data.labels, **RECIPES[recipe], seed=seed_of("weights"))
    # Training nodes have wider margins than test nodes, and would ask for too large a sigma.
    kept, held_out = hold_out(np.flatnonzero(training), data.labels, TUNING_SHARE, seed=seed_of("split"))
    sigma = choose_sigma(
        fit(nodes=kept),
        data,
        held_out,
        start=LEAST_SIGMA,
        least_kept=least_kept,
        delta=delta,
        draws=tuning_draws,
        seed=seed_of("sigma"),
    )
    problem, test = (fit(nodes=training), data.graph, data.features), ~training
    proofs = {method: certify(*problem, IndependentNoise(0), method=method, nodes=test) for method in PROOFS}
    # The best sigma has the largest mean radius. At small radii a smaller one certifies more nodes.
    sigmas = {"cohen-tuned": sigma, "cohen-half": sigma / 2}
    vote = partial(smooth, *problem, delta=delta, selection_draws=selection_draws, draws=draws, nodes=test)
    return proofs | {name: vote(sigma=sigmas[name], seed=seed_of(name)) for name in sigmas}, sigmas
