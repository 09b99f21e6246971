"""The probability that noise changes a label, counted in draws of that noise."""

from contextlib import nullcontext, suppress
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike
from scipy import special

from uamp._util.arithmetic import radius_of
from uamp._util.clopper_pearson import clopper_pearson
from uamp._util.deadline import OutOfTime, no_deadline, paced, time_left
from uamp.certificates.smoothing.votes import count_votes
from uamp.models.receptive.opaque_field import Field, OpaqueField
from uamp.moments.margins import MarginMoments
from uamp.moments.sampling.noise_factors import FactoredNoise
from uamp.moments.sampling.sampler import draw_cost, samplers
from uamp.specification.claim import Margins, PerMargin, Thresholds

CONFIDENCE = 0.95
AT_RISK = 0.05
DRAWS, OPAQUE_DRAWS = 8_000, 2_000  # An opaque model runs on the whole graph, however few nodes are open.
LEAST_DRAWS, GROWTH = 500, 4
LEAST_PIECE, FEWEST_DRAWS = 16, 100  # Under a deadline: at one time, and in all.
ROUND_COST = 5e10  # Multiply-adds. A round that needs more takes over a second, and has to be asked for.
TRIFLING_COST = ROUND_COST / 12  # So cheap a first round is made whatever the deadline.
OPAQUE_COST = 100  # Of a draw, for each entry of the features.

PerLabel = Float[np.ndarray, "nodes *outputs"]


class Flips(NamedTuple):
    probability: PerLabel
    low: PerLabel
    high: PerLabel
    draws: Int[np.ndarray, "nodes *outputs"]
    """0 where the probability is exact, or is NaN because nothing was counted."""

    @classmethod
    def exact(cls, probability: PerLabel) -> "Flips":
        return cls(probability, probability, probability, np.zeros(probability.shape, int))


def gaussian_flips(margins: MarginMoments) -> PerMargin:
    """The probability that each margin turns negative, if it is Gaussian."""
    std = np.sqrt(margins.variance)
    # An exact tie without noise stays as it is.
    return np.where(std > 0, special.ndtr(-radius_of(margins.mean, std)), 0)


def is_undecided(low: ArrayLike, high: ArrayLike, threshold: float) -> Bool[np.ndarray, " nodes"]:
    """Whether each interval holds the threshold."""
    return np.less_equal(low, threshold) & np.greater(high, threshold)


def counted_flips(
    field: Field, claim: Margins | Thresholds, most: int | None, threshold: float, seed: int
) -> Flips:
    """For each label. Draw in rounds, for the nodes that are still open.

    A node is open while its interval holds the threshold, or is wider than that of one half after the
    last round. The rounds share the intervals' risk, so an interval holds in whichever round it closes.
    Where draws are costly, the first round is smaller, and only the threshold keeps a node open.
    A deadline ends the draws early, or raises `OutOfTime` if they are too few.
    """
    shape = claim.labels_at(claim.outputs).shape
    if not field.is_noisy:
        return Flips.exact(np.zeros(shape))

    def affordable(part: Field, draws: int) -> bool:
        return most is not None or draws * _cost(part) <= ROUND_COST

    totals = [most or (OPAQUE_DRAWS if isinstance(field, OpaqueField) else DRAWS)]
    least = LEAST_DRAWS if affordable(field, LEAST_DRAWS) else LEAST_DRAWS // GROWTH
    while totals[0] // GROWTH >= least:
        totals.insert(0, totals[0] // GROWTH)
    tail = (1 - CONFIDENCE) / (2 * len(totals))
    width = -special.ndtri(tail) / np.sqrt(totals[-1])
    rng, open_ = np.random.default_rng(seed), np.arange(shape[0])
    (flipped, draws), (low, high) = np.zeros((2, *shape), int), np.zeros((2, *shape))
    undecided = np.ones(shape[0], bool)
    for total, more in zip(totals, np.diff(totals, prepend=0).tolist(), strict=True):
        made = total - more
        at_once = not made and not isinstance(field, OpaqueField) and more * _cost(field) <= TRIFLING_COST
        with suppress(OutOfTime), no_deadline() if at_once else nullcontext():
            part = field.only(open_)
            if made and not affordable(part, more):
                open_ = open_[undecided[open_]]
                if not (len(open_) and affordable(part := field.only(open_), more)):
                    break
            for count in (piece.stop - piece.start for piece in paced(more, LEAST_PIECE)):
                flipped[open_] += _flipped(part, claim[open_], count, rng)
                made += count
        if made < min(total, FEWEST_DRAWS):
            raise OutOfTime
        draws[open_] = made
        low[open_], high[open_] = clopper_pearson(flipped[open_], made, tail)
        undecided = _any_label(is_undecided(low, high, threshold))
        open_ = open_[(_any_label(high - low > width) | undecided)[open_]]
        if not len(open_) or time_left() <= 0:
            break
    return Flips(flipped / draws, low, high, draws)


def _any_label(holds: Bool[np.ndarray, "nodes *outputs"]) -> Bool[np.ndarray, " nodes"]:
    return holds if holds.ndim == 1 else np.logical_or.reduce(holds, axis=1)


def _flipped(
    field: Field, claim: Margins | Thresholds, draws: int, rng: np.random.Generator
) -> Int[np.ndarray, "nodes *outputs"]:
    if isinstance(claim, Margins):
        return draws - count_votes(field, draws, rng)[np.arange(len(claim.label)), claim.label]
    label = claim.labels_at(claim.outputs)
    flipped = np.zeros_like(label)
    for rows, sampler in samplers(field, draws, ties=True, double=True):
        for outputs in sampler.outputs(draws, rng):
            flipped[rows] += (claim.labels_at(outputs) != label[rows, None]).sum(axis=1)
    return flipped


def _cost(field: Field) -> float:
    """Of one draw. A count, unlike a time, is the same on every machine."""
    if isinstance(field, OpaqueField):
        return OPAQUE_COST * field.inputs.size
    return draw_cost(field, FactoredNoise.of(field.noise, np.float32)) * (1 + 3 * field.noise.can_tie)
