"""A model's majority vote under noise."""

import math

import numpy as np
from jaxtyping import Float, Int

from uamp._kernels.jit import compiled
from uamp._util.checks import check_count, check_delta
from uamp._util.clopper_pearson import clopper_pearson_lower
from uamp.certificates.certificate import ABSTAIN
from uamp.errors import UampError
from uamp.models.receptive.opaque_field import Field
from uamp.moments.sampling.sampler import Labels, output_width, samplers


def majority(
    field: Field, delta: float, selection_draws: int, draws: int, seed: int
) -> tuple[Int[np.ndarray, " nodes"], Float[np.ndarray, " nodes"]]:
    """Each node's likeliest label, or ABSTAIN, and a lower bound on its probability from fresh draws."""
    _check_settings(delta, selection_draws, draws, seed)
    rng = np.random.default_rng(seed)
    label = count_votes(field, selection_draws, rng).argmax(axis=1)
    votes = count_votes(field, draws, rng)[np.arange(len(label)), label]
    probability = clopper_pearson_lower(votes, draws, delta)
    return np.where(probability > 0.5, label, ABSTAIN), probability


def count_votes(field: Field, draws: int, rng: np.random.Generator) -> Int[np.ndarray, "nodes classes"]:
    votes = np.zeros((len(field.nodes), output_width(field)), np.int64)
    for rows, sampler in samplers(field, draws, ties=True):
        for labels in sampler.labels(draws, rng):
            _add_votes(np.ascontiguousarray(labels), votes[rows])
    return votes


@compiled
def _add_votes(labels: Labels, votes: Int[np.ndarray, "nodes classes"]) -> None:
    for node in range(len(labels)):
        for label in labels[node]:
            votes[node, label] += 1


def _check_settings(delta: float, selection_draws: int, draws: int, seed: int) -> None:
    check_delta(delta)
    check_count(selection_draws, "selection_draws", minimum=1)
    check_count(draws, "draws", minimum=1)
    check_count(seed, "seed", minimum=0)
    # A unanimous vote gives the bound delta^(1 / draws), which has to exceed one half.
    needed = math.floor(-math.log2(delta)) + 1
    if draws < needed:
        raise UampError(f"{draws} draws cannot certify anything at delta = {delta:g}: use at least {needed}")
