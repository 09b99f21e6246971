"""The stages of the attack on a chunk of nodes: find a flip, make it small, and check it."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from uamp.attacks.pgd import Descent, Flips
from uamp.attacks.rounding import Rounding
from uamp.models.receptive.field import Targets
from uamp.models.receptive.opaque_field import Field
from uamp.models.receptive.subgraphs import PerTarget
from uamp.specification.claim import Margins
from uamp.specification.threat_model import ThreatModel

NO_FLIP = -1
LEAK = 0.1
# Each restart's leak, and the size of its start as a multiple of the linearised distance.
RESTARTS = [(leak, factor) for factor in (1, 8, 64, 4096) for leak in (0.02, 0.5, 0.0, 0.1)]


class Move(NamedTuple):
    nodes: Int[np.ndarray, " touched"]
    values: Float[np.ndarray, "touched coordinates"]


@dataclass(frozen=True, eq=False)
class Search:
    field: Field
    features: Shaped[np.ndarray, "nodes features"]
    threat: ThreatModel
    margins: Margins
    rounding: Rounding
    seed: int

    def flip(self, targets: Targets) -> tuple[PerTarget, Targets, list[Move]]:
        """Each target's radius, new label and move."""
        descent = Descent.on(self.field, self.threat, self.margins, targets)
        sources = descent.network.sources
        values, size = self._refine(descent, self._explore(descent, targets), targets)
        nodes = self.field.sources[sources.rows]
        moves = [Move(nodes[start:end], values[start:end, 0]) for start, end in pairwise(sources.starts)]
        inputs = np.concatenate([self._perturbed_inputs(move) for move in moves])
        new_label = descent.network.logits(inputs[:, None])[:, 0].argmax(axis=1)
        flipped = np.isfinite(size[:, 0]) & (new_label != self.margins[targets].label)
        return np.where(flipped, size[:, 0], np.inf), np.where(flipped, new_label, NO_FLIP), moves

    def _explore(self, descent: Descent, targets: Targets) -> Flips:
        """A short descent for every other class, and restarts for the targets that resist."""
        sources = descent.network.sources
        move, size = descent.descend(*descent.linearised(LEAK), iterations=12, first_step=1, leak=LEAK)
        touchable = sources.total(self.threat.restrict(np.ones_like(move[:, :1]), sources)[:, 0]) > 0
        for restart in range(len(RESTARTS)):
            resisted = np.isinf(size).all(axis=1) & touchable
            if resisted.any():
                move[sources.spread(resisted)], size[resisted] = self._restart(targets[resisted], restart)
        return Flips(move, size)

    def _restart(self, targets: Targets, restart: int) -> Flips:
        """The first starts as if there were no activations, and the others from random moves."""
        leak, factor = RESTARTS[restart]
        descent = Descent.on(self.field, self.threat, self.margins, targets)
        sources, (move, size) = descent.network.sources, descent.linearised(LEAK if restart else 10)
        if restart:
            normal = [
                np.random.default_rng([self.seed, node, restart]).standard_normal((rows, *move.shape[1:]))
                for node, rows in zip(self.field.nodes[targets], sources.sizes, strict=True)
            ]
            move = self.threat.steepest(self.threat.restrict(np.concatenate(normal), sources), size, sources)
        return descent.descend(*descent.stretch(factor * move), iterations=20, first_step=1, leak=leak)

    def _refine(self, descent: Descent, flips: Flips, targets: Targets) -> Flips:
        """A longer descent for the nearest class alone, to where it leads by just what rounding needs."""
        sources, nearest = descent.network.sources, flips.size.argmin(axis=1)
        descent = descent.narrowed(nearest)
        best = Flips(sources.pick(flips.move, nearest), flips.size.min(axis=1, keepdims=True))
        size = np.nan_to_num(best.size, posinf=0)
        best = best.or_smaller(
            descent.descend(best.move, size, iterations=25, first_step=0.5, leak=0), sources
        )
        point = descent.inputs + self.threat.push(best.move)
        lead = descent.rounding + self.rounding.at(descent.network, point, self.margins[targets].label)
        descent = replace(descent, rounding=lead)
        return descent.shorten(descent.lengthen(best))

    def _perturbed_inputs(self, move: Move) -> Float[np.ndarray, "touched width"]:
        """From the features plus the perturbation, as the user will add them."""
        features = self.features[move.nodes].astype(float) + self.threat.change(move.values)
        return features if self.field.noise.weight is None else features @ self.field.noise.weight
