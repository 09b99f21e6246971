"""Gradient descent on a margin, in a ball that follows the estimated distance to the decision boundary."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from uamp.arithmetic import radius_of, ratio
from uamp.certificates.contest import Contest
from uamp.certificates.copies import Copies, Level, PerLane, Stack
from uamp.certificates.threat import Threat
from uamp.models.receptive import ReceptiveField
from uamp.models.steps import Activate, Shift, run, transposed

_LAST_STEP = 0.02  # Steps are shares of the ball's radius.
_OVERSHOOT = 0.05  # Of a step, so that the ball ends just across the boundary.
_BISECTIONS = 20
_STRETCHES = 15
_LEAST_SIZE = 1e-12  # To start from at a tie.


class Flips(NamedTuple):
    """A move in each lane that flips the label. Its size is infinite where there is none."""

    move: Stack
    size: PerLane

    def or_smaller(self, other: Self, sources: Level) -> Self:
        smaller = sources.spread(other.size < self.size)[..., None]
        return type(self)(np.where(smaller, other.move, self.move), np.minimum(self.size, other.size))


@dataclass(frozen=True, eq=False)
class Descent:
    """Each lane tries to put one rival ahead of its target's label."""

    copies: Copies
    threat: Threat
    inputs: Float[np.ndarray, "copies 1 width"]
    directions: Float[np.ndarray, "targets lanes classes"]
    rounding: Float[np.ndarray, "targets 1"]

    @classmethod
    def on(
        cls, field: ReceptiveField, threat: Threat, contest: Contest, targets: Int[np.ndarray, " targets"]
    ) -> Self:
        copies, own = Copies.of(field.steps, targets), contest[targets]
        return cls(copies, threat, field.inputs[copies.sources.rows, None], own.directions, own.rounding)

    def narrowed(self, lane: Int[np.ndarray, " targets"]) -> Self:
        return replace(self, directions=self.directions[np.arange(len(lane)), lane, None])

    def logits(self, move: Stack) -> Float[np.ndarray, "targets lanes classes"]:
        return run(self.copies.steps, self.inputs + self.threat.push(move))

    def linearised(self, leak: float) -> tuple[Stack, PerLane]:
        """The move to the boundary if the network were linear, and its size."""
        sources = self.copies.sources
        margin, gradient = self._margin_and_gradient(
            np.zeros((len(self.inputs), 1, self.threat.coordinates)), leak
        )
        size = ratio(margin, self.threat.gain(gradient, sources), otherwise=1).clip(_LEAST_SIZE, 1e100)
        return -self.threat.steepest(gradient, size, sources), size

    def descend(self, move: Stack, size: PerLane, iterations: int, first_step: float, leak: float) -> Flips:
        threat, sources = self.threat, self.copies.sources
        best = Flips(np.zeros_like(move), np.full(size.shape, np.inf))
        for step in np.geomspace(first_step, _LAST_STEP, iterations):
            margin, gradient = self._margin_and_gradient(move, leak)
            used = threat.size(move, sources)
            best = best.or_smaller(Flips(move, np.where(margin < 0, used, np.inf)), sources)
            needed = used + radius_of(margin, threat.gain(gradient, sources))
            size = (needed * (1 + _OVERSHOOT * step)).clip(size / 2, np.minimum(size * 2, best.size))
            stride = step * size + (size - used).clip(min=0)
            move = threat.confine(move - threat.steepest(gradient, stride, sources), size, sources)
        return best

    def stretch(self, move: Stack) -> tuple[Stack, PerLane]:
        """The shortest of some multiples of each move that flips, or else the move, and its size."""
        sources = self.copies.sources
        factor = np.ones(self.directions.shape[:2])
        for longer in 4.0 ** np.arange(_STRETCHES, -1, -1):
            factor[self._margin(self.logits(longer * move)) < 0] = longer
        stretched = sources.scale(move, factor)
        return stretched, self.threat.size(stretched, sources)

    def shorten(self, flips: Flips) -> Flips:
        """Scale each move down until it only just flips. Each scale that is kept has had a forward pass."""
        sources, low, high = self.copies.sources, np.zeros_like(flips.size), np.ones_like(flips.size)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            flipped = self._margin(self.logits(sources.scale(flips.move, middle))) < 0
            low, high = np.where(flipped, low, middle), np.where(flipped, middle, high)
        return Flips(sources.scale(flips.move, high), flips.size * high)

    def _margin(self, logits: Float[np.ndarray, "targets #lanes classes"]) -> PerLane:
        """Below zero, the rival is ahead by more than rounding could undo."""
        return (logits * self.directions).sum(axis=2) + self.rounding

    def _margin_and_gradient(self, move: Stack, leak: float) -> tuple[PerLane, Stack]:
        """`leak` is added to the slopes, as a share of the steepest, to see past dead and flat units."""
        values, slopes = self.inputs + self.threat.push(move), []
        for step in self.copies.steps:
            if isinstance(step, Activate):
                slopes.append(step.activation.slope(values) + leak * step.activation.lipschitz)
            values = step(values)
        gradient = self.directions
        for step in reversed(self.copies.steps):
            if isinstance(step, Activate):
                gradient = gradient * slopes.pop()
            elif not isinstance(step, Shift):
                gradient = transposed(step)(gradient)
        return self._margin(values), self.threat.pull(gradient, self.copies.sources)
