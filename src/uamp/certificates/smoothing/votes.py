"""A model's majority vote under noise."""

import math
from functools import reduce

import numpy as np
from jaxtyping import Float, Int

from uamp._kernels.jit import compiled
from uamp._util.checks import check_count, check_delta
from uamp._util.runtime import runtime
from uamp.certificates.certificate import ABSTAIN
from uamp.certificates.smoothing.clopper_pearson import clopper_pearson_lower
from uamp.errors import UampError
from uamp.models.receptive.field import ReceptiveField
from uamp.models.receptive.opaque_field import Field, OpaqueField
from uamp.moments.sampling.batch_forward import Batch, BatchForward
from uamp.moments.sampling.draws import Batches, Draws, sampled_groups
from uamp.moments.sampling.opaque import opaque_batches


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
    if isinstance(field, OpaqueField):
        return _votes_in(opaque_batches(field, draws, rng), len(field.nodes), field.model.num_classes)
    return np.concatenate([_votes_of(group, draws, rng) for group in sampled_groups(field)])


def _votes_of(
    field: ReceptiveField, draws: int, rng: np.random.Generator
) -> Int[np.ndarray, "nodes classes"]:
    if runtime().device != "cpu" and not (field.noise.law or field.noise.can_tie):
        from uamp.moments.sampling.device import votes_on_device

        return votes_on_device(field, draws, rng)

    def run(batches: Batches) -> Int[np.ndarray, "nodes classes"]:
        network = BatchForward(field)
        return _votes_in(
            ((network(noise), count) for noise, count in batches), len(field.nodes), field.widths[-1]
        )

    return reduce(np.add, Draws(field).in_runs(run, draws, rng))


def _votes_in(batches: Batches, nodes: int, classes: int) -> Int[np.ndarray, "nodes classes"]:
    votes = np.zeros((nodes, classes), np.int64)
    for logits, count in batches:
        _add_votes(logits, count, votes)
    return votes


@compiled
def _add_votes(logits: Batch, count: int, votes: Int[np.ndarray, "nodes classes"]) -> None:
    """A tie goes to the first class, as in `argmax`."""
    classes, nodes, _ = logits.shape
    for node in range(nodes):
        for draw in range(count):
            winner, best = 0, logits[0, node, draw]
            for c in range(1, classes):
                logit = logits[c, node, draw]
                winner, best = (c if logit > best else winner), max(logit, best)
            votes[node, winner] += 1


def _check_settings(delta: float, selection_draws: int, draws: int, seed: int) -> None:
    check_delta(delta)
    check_count(selection_draws, "selection_draws", minimum=1)
    check_count(draws, "draws", minimum=1)
    check_count(seed, "seed", minimum=0)
    # A unanimous vote gives the bound delta^(1 / draws), which has to exceed one half.
    needed = math.floor(-math.log2(delta)) + 1
    if draws < needed:
        raise UampError(f"{draws} draws cannot certify anything at delta = {delta:g}: use at least {needed}")
