"""A lower bound on a margin over all the graphs that a branch leaves open."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from uamp.certificates.edges.kernels import (
    Room,
    Scores,
    Status,
    Values,
    hop_intervals,
    hop_scores,
    hop_values,
)
from uamp.certificates.linear.relaxation import Relaxation, relax, relu_leak
from uamp.models.form.evaluation import Evaluation, Gradient, mapped
from uamp.models.form.operations import (
    Aggregate,
    Bias,
    Concatenate,
    Entrywise,
    LinearMap,
    Operation,
    Scale,
    Sum,
)
from uamp.models.form.walk import Rules


class Interval(NamedTuple):
    centre: Values
    """On the branch's own graph, without noise."""
    middle: Values
    radius: Values


@dataclass
class OnBranches(Evaluation):
    """The forward pass on each branch's own graph. What no edge affects is held once for all branches."""

    status: Status

    def aggregate(self, op: Aggregate, x: Values) -> Values:
        out = np.zeros((len(op.operator.node), len(self.status), x.shape[2]))
        hop_values(op.operator, self.status, np.ascontiguousarray(x), out)
        return out

    def concatenate(self, op: Concatenate, *parts: Values) -> Values:
        return np.concatenate([np.broadcast_to(x, (len(x), len(self.status), x.shape[2])) for x in parts], 2)


@dataclass
class Intervals(Rules):
    """Forwards. It keeps what the way back needs. An operation without a rule here gets no proof."""

    analysis = "the proof against changed edges"
    exact: OnBranches
    room: Room
    read: dict[Operation, Interval] = field(default_factory=dict)
    lines: dict[Operation, Relaxation] = field(default_factory=dict)

    def aggregate(self, op: Aggregate, x: Interval) -> Interval:
        self.read[op] = x = Interval(*map(np.ascontiguousarray, x))
        centre = self.exact.aggregate(op, x.centre)
        low, high = np.empty((2, *centre.shape))
        hop_intervals(op.operator, self.exact.status, self.room, x.middle, x.radius, low, high)
        return _between(centre, low, high)

    def linear_map(self, op: LinearMap, x: Interval) -> Interval:
        return Interval(
            mapped(x.centre, op.weight), mapped(x.middle, op.weight), mapped(x.radius, abs(op.weight))
        )

    def bias(self, op: Bias, x: Interval) -> Interval:
        return Interval(self.exact.bias(op, x.centre), self.exact.bias(op, x.middle), x.radius)

    def scale(self, op: Scale, x: Interval) -> Interval:
        centre, middle, radius = (self.exact.scale(op, each) for each in x)
        return Interval(centre, middle, abs(radius))

    def sum(self, op: Sum, *terms: Interval) -> Interval:
        return Interval(*(self.exact.sum(op, *each) for each in zip(*terms, strict=True)))

    def concatenate(self, op: Concatenate, *parts: Interval) -> Interval:
        return Interval(*(self.exact.concatenate(op, *each) for each in zip(*parts, strict=True)))

    def entrywise(self, op: Entrywise, x: Interval) -> Interval:
        f, offset = op.activation, x.middle - x.centre
        below, above = (x.radius - offset).clip(min=0), (x.radius + offset).clip(min=0)
        self.lines[op] = lines = relax(f, x.centre, below, above, np.zeros(()))
        centre, leak = f.function(x.centre), relu_leak(f)
        if leak is not None and leak >= 0:
            return _between(centre, f.function(x.centre - below), f.function(x.centre + above))
        fall = np.maximum(lines.lower_slope * below, -lines.lower_slope * above) + lines.lower_gap
        rise = np.maximum(lines.upper_slope * above, -lines.upper_slope * below) + lines.upper_gap
        return _between(centre, (centre - fall).clip(*f.image), (centre + rise).clip(*f.image))


def _between(centre: Values, low: Values, high: Values) -> Interval:
    return Interval(centre, (high + low) / 2, (high - low) / 2)


class Scoring(Gradient):
    """Backwards. A margin moves by at least its changes' scores, less `gap`, plus what the input adds."""

    def __init__(self, intervals: Intervals, left: Int[np.ndarray, " branches"]) -> None:
        self._intervals, (branches, changes) = intervals, intervals.exact.status[:, :-1].shape
        self.scores: Scores = np.zeros((branches, changes, max(1, left.max())))
        self.gap: Float[np.ndarray, " branches"] = np.zeros(branches)

    def aggregate(self, op: Aggregate, gradient: Values) -> Values:
        known, x = self._intervals, self._intervals.read[op]
        carried, given = np.zeros((len(x.middle), *gradient.shape[1:])), np.ascontiguousarray(gradient)
        hop_scores(
            op.operator, known.exact.status, known.room, x.middle, x.radius, given, carried, self.scores
        )
        return carried

    def entrywise(self, op: Entrywise, gradient: Values) -> Values:
        lines, rises = self._intervals.lines[op], gradient > 0
        self.gap += (gradient * np.where(rises, lines.lower_gap, -lines.upper_gap)).sum(axis=(0, 2))
        return gradient * np.where(rises, lines.lower_slope, lines.upper_slope)
