"""Projected gradient descent on a margin, in a ball whose size follows the distance to the boundary."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from uamp._util.arithmetic import radius_of, ratio
from uamp.attacks.targets import TargetNetwork, targets_of
from uamp.models.receptive.opaque_field import Field
from uamp.models.receptive.subgraphs import PerSpec, SpecVectors, SubgraphRows
from uamp.specification.claim import Margins
from uamp.specification.threat_model import ThreatModel

_LAST_STEP = 0.02  # Steps are shares of the ball's radius.
_OVERSHOOT = 0.05  # Of a step, so that the ball ends just across the boundary.
_BISECTIONS = 20
_STRETCHES = 15
_EXTENSIONS = 1 + 4.0 ** np.arange(-6, 45)  # So far, because the move from a tie is next to nothing.
_LEAST_SIZE = 1e-12  # To start from at a tie.


class Flips(NamedTuple):
    """For each row of the specification, a move that flips the label, or else an infinite size."""

    move: SpecVectors
    size: PerSpec

    def or_smaller(self, other: Self, sources: SubgraphRows) -> Self:
        smaller = sources.spread(other.size < self.size)[..., None]
        return type(self)(np.where(smaller, other.move, self.move), np.minimum(self.size, other.size))


@dataclass(frozen=True, eq=False)
class Descent:
    """Each row of the specification tries to put one other class ahead of its target's label."""

    network: TargetNetwork
    threat: ThreatModel
    inputs: Float[np.ndarray, "rows 1 width"]
    specification: Float[np.ndarray, "targets specs classes"]
    rounding: Float[np.ndarray, "targets 1"]

    @classmethod
    def on(
        cls,
        field: Field,
        threat: ThreatModel,
        margins: Margins,
        targets: Int[np.ndarray, " targets"],
    ) -> Self:
        network, own = targets_of(field, targets), margins[targets]
        return cls(network, threat, field.inputs[network.sources.rows, None], own.specification, own.rounding)

    def narrowed(self, spec: Int[np.ndarray, " targets"]) -> Self:
        return replace(self, specification=self.specification[np.arange(len(spec)), spec, None])

    def logits(self, move: SpecVectors) -> Float[np.ndarray, "targets specs classes"]:
        return self.network.logits(self.inputs + self.threat.push(move))

    def linearised(self, leak: float) -> tuple[SpecVectors, PerSpec]:
        """The move to the boundary if the network were linear, and its size."""
        sources = self.network.sources
        margin, gradient = self._margin_and_gradient(
            np.zeros((len(self.inputs), 1, self.threat.coordinates)), leak
        )
        size = ratio(margin, self.threat.dual_norm(gradient, sources), otherwise=1).clip(_LEAST_SIZE, 1e100)
        return -self.threat.steepest(gradient, size, sources), size

    def descend(
        self, move: SpecVectors, size: PerSpec, iterations: int, first_step: float, leak: float
    ) -> Flips:
        threat, sources = self.threat, self.network.sources
        best, move = Flips(np.zeros_like(move), np.full(size.shape, np.inf)), threat.clip(move, sources)
        for step in np.geomspace(first_step, _LAST_STEP, iterations):
            margin, gradient = self._margin_and_gradient(move, leak)
            used = threat.size(move, sources)
            best = best.or_smaller(Flips(move, np.where(margin < 0, used, np.inf)), sources)
            needed = used + radius_of(margin, threat.dual_norm(gradient, sources))
            size = (needed * (1 + _OVERSHOOT * step)).clip(size / 2, np.minimum(size * 2, best.size))
            stride = step * size + (size - used).clip(min=0)
            move = threat.clip(move - threat.steepest(gradient, stride, sources), sources)
            move = threat.project(move, size, sources)
        return best

    def stretch(self, move: SpecVectors) -> tuple[SpecVectors, PerSpec]:
        """The shortest of some multiples of each move that flips, or else the move, and its size."""
        sources = self.network.sources
        factor = np.ones(self.specification.shape[:2])
        for longer in 4.0 ** np.arange(_STRETCHES, -1, -1):
            factor[self._margin(self.logits(longer * move)) < 0] = longer
        stretched = sources.scale(move, factor)
        return stretched, self.threat.size(stretched, sources)

    def lengthen(self, flips: Flips) -> Flips:
        """Scale up each move whose lead is too small, within the limits. Some may then flip no more."""
        sources, factor, move = self.network.sources, np.ones_like(flips.size), flips.move
        for longer in _EXTENSIONS:
            short = np.isfinite(flips.size) & ~(self._margin(self.logits(move)) < 0)
            if not short.any():
                break
            factor[short] = longer
            move = self.threat.clip(sources.scale(flips.move, factor), sources)
        return Flips(move, np.where(short | np.isinf(flips.size), np.inf, self.threat.size(move, sources)))

    def shorten(self, flips: Flips) -> Flips:
        """Scale each move down until it only just flips. Each scale that is kept has had a forward pass."""
        sources, low, high = self.network.sources, np.zeros_like(flips.size), np.ones_like(flips.size)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            flipped = self._margin(self.logits(sources.scale(flips.move, middle))) < 0
            low, high = np.where(flipped, low, middle), np.where(flipped, middle, high)
        return Flips(sources.scale(flips.move, high), flips.size * high)

    def _margin(self, logits: Float[np.ndarray, "targets #specs classes"]) -> PerSpec:
        """Below zero, the other class is ahead by more than rounding could undo."""
        return (logits * self.specification).sum(axis=2) + self.rounding

    def _margin_and_gradient(self, move: SpecVectors, leak: float) -> tuple[PerSpec, SpecVectors]:
        logits, gradient = self.network.with_gradient(
            self.inputs + self.threat.push(move), self.specification, leak
        )
        sources = self.network.sources
        return self._margin(logits), self.threat.unblocked(self.threat.pull(gradient, sources), move, sources)
