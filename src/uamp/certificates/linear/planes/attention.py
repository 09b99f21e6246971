"""Planes under attention. The coefficient turns each head's values into one number for each edge."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy import sparse, special

from uamp._util.arithmetic import ratio
from uamp._util.gaussian import clipped_root
from uamp.certificates.linear.back_substitution import Substitution
from uamp.certificates.linear.planes.enclosure import Box, Enclosure
from uamp.certificates.linear.planes.product import LEAN, under_product
from uamp.certificates.linear.relaxation import Relaxation
from uamp.models.form.dag import Form
from uamp.models.form.groups import Groups, PerEntry, PerGroup
from uamp.models.form.operations import Aggregate, Attention, Operation, Scale, Sum
from uamp.models.form.walk import Rules, forward
from uamp.models.receptive.subgraphs import PerUnit, SpecVectors

LEVEL_STEPS = 3  # Newton's, for the level that the values are measured from. Any number is valid.
SHARED_LEAN = 0.6  # As `LEAN`, for values that share the budget.


def log_weights(groups: Groups, scores: PerUnit) -> PerEntry:
    """A weight that underflows can still grow, so the bounds start from its logarithm."""
    own = scores[groups.members]
    own = own - groups.most(own)[groups.owners]
    return own - np.log(groups.total(np.exp(own))[groups.owners])


def centred_scores(before: Form, groups: Groups, scores: PerUnit) -> Form:
    """For each entry, its score less the group's mean under the noiseless weights."""
    own: Operation = Aggregate(groups.gathering)
    weights = np.exp(log_weights(groups, scores))
    mean = Form(before.inputs_of | {own: (before.output,), Aggregate(groups.gathering): (before.output,)})
    mean = (
        mean.then(Scale(weights)).then(Aggregate(groups.summing)).then(Aggregate(-groups.summing.T.tocsr()))
    )
    return Form(mean.inputs_of | {Sum(): (own, mean.output)})


def overlaps(before: Form, groups: Groups, inputs: int) -> Float[np.ndarray, " entries"]:
    """For each entry, the most entries of its group that share one of its input rows. For a linear form."""
    reads = (groups.gathering @ forward(before, _Reads(), sparse.eye_array(inputs, format="csr"))).tocoo()
    keys = groups.owners[reads.row] * inputs + reads.col
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    np.maximum.at(out := np.ones(len(groups.members)), reads.row, counts[places])
    return out


class _Reads(Rules):
    """Each row's pattern of input rows."""

    analysis = "the method linear"

    linear_map = bias = scale = Rules.unchanged

    def aggregate(self, op: Aggregate, x: sparse.csr_array) -> sparse.csr_array:
        return (op.operator != 0) @ (x != 0)

    def sum(self, op: Operation, *terms: sparse.csr_array) -> sparse.csr_array:
        return reduce(add, terms)

    concatenate = sum


def attention_planes(
    op: Attention,
    centres: tuple[PerUnit, ...],
    scores: Box,
    values: Enclosure,
    overlap: Float[np.ndarray, " entries"] | None,
    points: tuple[PerUnit, ...] | None,
) -> Substitution:
    """`scores` encloses `centred_scores`. With the `overlaps`, each value lies in its ellipsoid alone."""
    groups, members, heads = op.scores, op.values.members, op.heads
    logs = log_weights(groups, centres[0])
    moved = logs if points is None else log_weights(groups, centres[0] + points[0])
    softmax, enclosure = _Softmax.of(groups, logs, scores, moved - logs), values.only(members)
    centre, *point = (
        each[members].reshape(len(members), 1, heads, -1) for each in (centres[1], *(points or ())[1:])
    )

    def substitute(c: SpecVectors) -> tuple[list[SpecVectors], np.ndarray]:
        each = c.reshape(*c.shape[:2], heads, -1)[groups.owners]
        reach, axes = enclosure.along(each)
        if overlap is not None:
            axes *= np.sqrt(overlap)[:, None, None]
        if point:
            at = np.vecdot(each, point[0])
        elif overlap is None:
            at = -LEAN * reach.below
        else:
            pull = softmax.weights * axes
            at = -SHARED_LEAN * axes * ratio(pull, np.sqrt(groups.total(pull**2))[groups.owners])
        by_weight, by_value, gaps = under_product(softmax.box, reach, softmax.point, at)
        gap = groups.total(gaps)
        if overlap is not None:
            slopes, shared_gap = _sharing_the_budget(groups, softmax.box, axes, at)
            better = groups.total((slopes - by_value) * at - by_weight * softmax.point) > shared_gap - gap
            gap, taken = np.where(better, shared_gap, gap), better[groups.owners]
            by_weight, by_value = np.where(taken, 0, by_weight), np.where(taken, slopes, by_value)
        to_scores, bend = softmax.under(np.vecdot(each, centre) + by_weight)
        to_values = (each * (softmax.weights + by_value)[..., None]).reshape(*each.shape[:2], -1)
        return [groups.to_rows(to_scores), op.values.to_rows(to_values)], (gap + bend).sum(axis=2)

    return substitute


def _sharing_the_budget(
    groups: Groups, weights: Box, axes: PerEntry, at: PerEntry
) -> tuple[PerEntry, PerGroup]:
    """Slopes and a gap under the sum of the changes' products, if the values' lie in one ellipsoid."""
    (fall, rise), squares, direction = weights, axes**2, ratio(at, axes)
    used = groups.total(direction**2)
    steepness = np.sqrt(groups.total(squares * fall * rise) / (1 - used).clip(min=1 - SHARED_LEAN**2))
    slopes = ratio(steepness[groups.owners] * direction, axes).clip(-1, 1)
    # The weights' changes add up to zero, so any multiple of their sum can be taken off.
    multiple = ratio(
        groups.total(squares * (rise - fall - 2 * slopes) * (rise + fall)), groups.total(rise + fall)
    )
    ends = (squares * (end - slopes) ** 2 - multiple[groups.owners] * end for end in (-fall, rise))
    return slopes, clipped_root(groups.total(np.maximum(*ends)))


@dataclass(frozen=True, eq=False)
class _Softmax:
    """Its arrays have an axis for the rows of a specification, between the entries and the heads."""

    groups: Groups
    weights: PerEntry
    box: Box
    point: PerEntry
    """Both are for the changes of the weights."""
    lines: Relaxation
    """Around each weight, as a function of its logarithm."""
    drift: PerGroup
    """The most that the weighted mean of the logarithms falls."""

    @classmethod
    def of(cls, groups: Groups, logs: PerEntry, scores: Box, point: PerEntry) -> Self:
        fall, rise = _log_changes(groups, logs, scores)
        logs, fall, rise, point = (each[:, None] for each in (logs, fall, rise, point.clip(-fall, rise)))
        weights, least, most, tangent = np.exp([logs, logs - fall, logs + rise, logs + point])
        chord = most * special.exprel(-fall - rise)
        highest = np.maximum(least + chord * fall, most - chord * rise)
        lines = Relaxation(
            tangent, (weights - tangent * (1 - point)).clip(min=0), chord, (highest - weights).clip(min=0)
        )
        box = Box(weights - least, most - weights)
        return cls(groups, weights, box, tangent - weights, lines, groups.total(weights * fall))

    def under(self, values: PerEntry) -> tuple[PerEntry, PerGroup]:
        """The scores' coefficients and the gap, for the weighted mean of these fixed values.

        The softmax's divisor drops out if the coefficients add up to zero. The level is chosen for that.
        """
        groups, lines = self.groups, self.lines
        slopes = np.broadcast_to(lines.upper_slope + lines.lower_slope, values.shape)
        for _ in range(LEVEL_STEPS):
            apart = values - ratio(groups.total(slopes * values), groups.total(slopes))[groups.owners]
            slopes = np.where(apart > 0, lines.lower_slope, lines.upper_slope)
        gap = groups.total(apart * np.where(apart > 0, lines.lower_gap, -lines.upper_gap))
        left = groups.total(slopes * apart)
        return slopes * apart - self.weights * left[groups.owners], gap + left.clip(min=0) * self.drift


def _log_changes(groups: Groups, logs: PerEntry, scores: Box) -> Box:
    """How far the logarithm of each weight can move."""
    (below, above), weights = scores, np.exp(logs)

    def total(per_entry: PerEntry) -> PerEntry:
        return groups.total(per_entry)[groups.owners]

    # A weight is greatest if the other scores are all equal, by Jensen's inequality.
    others = (1 - weights).clip(min=1e-100)
    rise = -np.logaddexp(logs, np.log(others) - above / others)
    # It is least if the others are all at their highest. Their sum is a difference, so it is rounded up.
    top = groups.most(logs + above)[groups.owners]
    highest = np.exp(logs + above - top)
    others = total(highest) * (1 + 1e-15 * groups.sizes[groups.owners, None]) - highest
    fall = np.logaddexp(logs, np.log(others) + top + below)
    # The scores have the mean zero, so a line over the exponential bounds the divisor too.
    slope = total(weights * np.exp(above.clip(max=30)) * special.exprel(-below - above))
    with np.errstate(over="ignore"):
        ends = [np.exp(logs + end) - slope * weights * end for end in (-below, above)]
        fall = np.minimum(fall, below + np.log(total(np.maximum(*ends))))
    return Box(fall.clip(min=0), rise.clip(min=0))
