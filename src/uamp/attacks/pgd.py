"""Projected gradient descent on a margin, in a ball whose size follows the distance to the boundary."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from uamp._util.arithmetic import radius_of, ratio
from uamp.attacks.search import LEAK, Aim, Found, Move, Search
from uamp.models.receptive.field import Targets
from uamp.models.receptive.subgraphs import PerSpec, SpecVectors, SubgraphRows
from uamp.specification.threat_model import ThreatModel

# Each restart's leak, and the size of its start as a multiple of the linearised distance.
RESTARTS = [(leak, factor) for factor in (1, 8, 64, 4096) for leak in (0.02, 0.5, 0.0, 0.1)]
_LAST_STEP = 0.02  # Steps are shares of the ball's radius.
_OVERSHOOT = 0.05  # Of a step, so that the ball ends just across the boundary.
_BISECTIONS = 20
_STRETCHES = 15
_EXTENSIONS = 1 + 4.0 ** np.arange(-6, 45)  # So far, because the move from a tie is next to nothing.
_LEAST_SIZE = 1e-12  # To start from at a tie.


class Flips(NamedTuple):
    """For each condition, a move that breaks it, or else an infinite size."""

    move: SpecVectors
    size: PerSpec

    def or_smaller(self, other: Self, sources: SubgraphRows) -> Self:
        smaller = sources.spread(other.size < self.size)[..., None]
        return type(self)(np.where(smaller, other.move, self.move), np.minimum(self.size, other.size))


@dataclass(frozen=True, eq=False)
class Descent:
    aim: Aim
    threat: ThreatModel
    lead: Float[np.ndarray, "targets 1"]

    @property
    def sources(self) -> SubgraphRows:
        return self.aim.network.sources

    def point(self, move: SpecVectors) -> SpecVectors:
        return self.aim.inputs + self.threat.push(move)

    def flips(self, move: SpecVectors) -> Bool[np.ndarray, "targets specs"]:
        return self.aim.margins(self.aim.network.logits(self.point(move))) + self.lead < 0

    def linearised(self, leak: float) -> tuple[SpecVectors, PerSpec]:
        """The move to the boundary if the network were linear, and its size."""
        sources = self.sources
        margin, gradient = self._margin_and_gradient(
            np.zeros((len(self.aim.inputs), 1, self.threat.coordinates)), leak
        )
        size = ratio(margin, self.threat.dual_norm(gradient, sources), otherwise=1).clip(_LEAST_SIZE, 1e100)
        return -self.threat.steepest(gradient, size, sources), size

    def descend(
        self, move: SpecVectors, size: PerSpec, iterations: int, first_step: float, leak: float
    ) -> Flips:
        threat, sources = self.threat, self.sources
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
        sources = self.sources
        factor = np.ones(self.aim.conditions.shape)
        for longer in 4.0 ** np.arange(_STRETCHES, -1, -1):
            factor[self.flips(longer * move)] = longer
        stretched = sources.scale(move, factor)
        return stretched, self.threat.size(stretched, sources)

    def lengthen(self, flips: Flips) -> Flips:
        """Scale up each move whose lead is too small, within the limits. Some may then flip no more."""
        sources, factor, move = self.sources, np.ones_like(flips.size), flips.move
        for longer in _EXTENSIONS:
            short = np.isfinite(flips.size) & ~self.flips(move)
            if not short.any():
                break
            factor[short] = longer
            move = self.threat.clip(sources.scale(flips.move, factor), sources)
        return Flips(move, np.where(short | np.isinf(flips.size), np.inf, self.threat.size(move, sources)))

    def shorten(self, flips: Flips) -> Flips:
        """Scale each move down until it only just flips. Each scale that is kept has had a forward pass."""
        sources, low, high = self.sources, np.zeros_like(flips.size), np.ones_like(flips.size)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            flipped = self.flips(sources.scale(flips.move, middle))
            low, high = np.where(flipped, low, middle), np.where(flipped, middle, high)
        return Flips(sources.scale(flips.move, high), flips.size * high)

    def _margin_and_gradient(self, move: SpecVectors, leak: float) -> tuple[PerSpec, SpecVectors]:
        logits, gradient = self.aim.network.with_gradient(self.point(move), self.aim.specification, leak)
        gradient = self.threat.unblocked(self.threat.pull(gradient, self.sources), move, self.sources)
        return self.aim.margins(logits) + self.lead, gradient


@dataclass(frozen=True, eq=False)
class DescentSearch(Search):
    """Find a flip, make it small, and check it."""

    threat: ThreatModel

    def flip(self, targets: Targets) -> Found:
        descent = self._descent(targets)
        values, size = self._refine(descent, self._explore(descent, targets))
        rows, weight = self.field.sources[descent.sources.rows], self.field.noise.weight
        # From the features plus the perturbation, as the user will add them.
        moved = self.features[rows].astype(float) + self.threat.change(values[:, 0])
        outputs = descent.aim.network.logits((moved if weight is None else moved @ weight)[:, None])[:, 0]
        moves = [Move(rows[a:b], values[a:b, 0]) for a, b in pairwise(descent.sources.starts)]
        return Found(size[:, 0], outputs, moves)

    def _descent(self, targets: Targets) -> Descent:
        aim = self.aim(targets)
        return Descent(aim, self.threat, aim.claim.rounding)

    def _explore(self, descent: Descent, targets: Targets) -> Flips:
        """A short descent for each condition, and restarts for the targets that resist."""
        sources = descent.sources
        move, size = descent.descend(*descent.linearised(LEAK), iterations=12, first_step=1, leak=LEAK)
        touchable = sources.total(self.threat.restrict(np.ones_like(move[:, :1]), sources)[:, 0]) > 0
        for restart in range(len(RESTARTS)):
            resisted = np.isinf(size).all(axis=1) & touchable
            if resisted.any():
                own = descent if resisted.all() else self._descent(targets[resisted])
                move[sources.spread(resisted)], size[resisted] = self._restart(
                    own, targets[resisted], restart
                )
        return Flips(move, size)

    def _restart(self, descent: Descent, targets: Targets, restart: int) -> Flips:
        """The first starts as if there were no activations, and the others from random moves."""
        leak, factor = RESTARTS[restart]
        sources, (move, size) = descent.sources, descent.linearised(LEAK if restart else 10)
        if restart:
            normal = [
                np.random.default_rng([self.seed, node, restart]).standard_normal((rows, *move.shape[1:]))
                for node, rows in zip(self.field.nodes[targets], sources.sizes, strict=True)
            ]
            move = self.threat.steepest(self.threat.restrict(np.concatenate(normal), sources), size, sources)
        return descent.descend(*descent.stretch(factor * move), iterations=20, first_step=1, leak=leak)

    def _refine(self, descent: Descent, flips: Flips) -> Flips:
        """A longer descent for the nearest condition alone, to where it fails by just what rounding needs."""
        sources, nearest = descent.sources, flips.size.argmin(axis=1)
        descent = replace(descent, aim=descent.aim.only(nearest[:, None]))
        best = Flips(sources.pick(flips.move, nearest), flips.size.min(axis=1, keepdims=True))
        size = np.nan_to_num(best.size, posinf=0)
        best = best.or_smaller(
            descent.descend(best.move, size, iterations=25, first_step=0.5, leak=0), sources
        )
        descent = replace(descent, lead=self.lead(descent.aim, descent.point(best.move)))
        return descent.shorten(descent.lengthen(best))
