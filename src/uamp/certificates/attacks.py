"""`uamp.attack`: perturbations that change labels, which bound every sound radius from above."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from uamp.arithmetic import ratio
from uamp.certificates.certificate import check_classifier
from uamp.certificates.contest import Contest
from uamp.certificates.copies import Level, chunks
from uamp.certificates.descent import Descent, Flips
from uamp.certificates.threat import Threat
from uamp.checks import UampError, check_count
from uamp.graph import Graph
from uamp.models.network import Network
from uamp.models.receptive import ReceptiveField, receptive_field
from uamp.models.steps import run
from uamp.noise import IndependentNoise

NO_FLIP = -1
LEAK = 0.1
# Each restart's leak, and the size of its start as a multiple of the linearised distance.
RESTARTS = [(leak, factor) for factor in (1, 8, 64, 4096) for leak in (0.02, 0.5, 0.0, 0.1)]

Move = tuple[Int[np.ndarray, " touched"], Float[np.ndarray, "touched coordinates"]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Attack:
    """For each node on its own, the smallest change to the noiseless features that was found to flip it.

    Row k belongs to node `nodes[k]`. Where none was found, `radius` is infinite and `new_label` is -1.
    """

    nodes: Int[np.ndarray, " nodes"]
    label: Int[np.ndarray, " nodes"]
    new_label: Int[np.ndarray, " nodes"]
    radius: Float[np.ndarray, " nodes"]
    norm: float
    _moves: list[Move] = field(repr=False)
    _threat: Threat = field(repr=False)
    _num_nodes: int = field(repr=False)

    def perturbation(self, node: int) -> Float[np.ndarray, "nodes features"]:
        """What to add to the features to flip the node with this number."""
        check_count(node, "node", minimum=0)
        row = int((self.nodes == node).argmax())
        if self.nodes[row] != node:
            raise UampError(f"node {node} is not among the nodes that were attacked")
        if self.new_label[row] == NO_FLIP:
            raise UampError(f"no perturbation was found that flips node {node}")
        touched, move = self._moves[row]
        change = self._threat.change(move)
        whole = np.zeros((self._num_nodes, change.shape[1]))
        whole[touched] = change
        return whole


def attack(
    model: Network,
    graph: Graph,
    features: ArrayLike,
    *,
    norm: float = 2,
    mask: ArrayLike | None = None,
    nodes: ArrayLike | None = None,
    seed: int = 0,
) -> Attack:
    """Search for the smallest change to the features that flips each node's label, without noise.

    Args:
        norm: 2 or `numpy.inf`, of the change to the whole feature matrix.
        mask: True where the attacker can touch: (nodes,), (features,) or (nodes, features). None for all.
        nodes: node numbers or a boolean mask, to work on their receptive fields only.
        seed: for the random restarts, which only the nodes that resist the first descent get.
    """
    check_count(seed, "seed", minimum=0)
    receptive = receptive_field(model, graph, features, IndependentNoise(0), nodes)
    check_classifier(receptive)
    threat, contest = Threat.on(receptive, graph.num_nodes, norm, mask), Contest(receptive.logits())
    clean = model.check_features(graph, features)[receptive.sources]
    attacker, count = _Attacker(receptive, clean, threat, contest, seed), len(receptive.nodes)
    radius, new_label, moves = np.empty(count), np.empty(count, np.int64), []
    for chunk in chunks(receptive.steps, np.arange(count), model.num_classes * threat.widest):
        radius[chunk], new_label[chunk], found = attacker.flip(chunk)
        moves += found
    return Attack(
        nodes=receptive.nodes,
        label=contest.label,
        new_label=new_label,
        radius=radius,
        norm=threat.norm,
        _moves=moves,
        _threat=threat,
        _num_nodes=graph.num_nodes,
    )


@dataclass(frozen=True, eq=False)
class _Attacker:
    field: ReceptiveField
    features: Float[np.ndarray, "sources features"]
    threat: Threat
    contest: Contest
    seed: int

    def flip(
        self, targets: Int[np.ndarray, " targets"]
    ) -> tuple[Float[np.ndarray, " targets"], Int[np.ndarray, " targets"], list[Move]]:
        """A short descent for every rival, then a longer one for the nearest."""
        descent = Descent.on(self.field, self.threat, self.contest, targets)
        sources = descent.copies.sources
        flips = descent.descend(*descent.linearised(LEAK), iterations=12, first_step=1, leak=LEAK)
        touchable = sources.total(self.threat.restrict(np.ones_like(flips.move[:, :1]), sources)[:, 0]) > 0
        for restart in range(len(RESTARTS)):
            resisted = np.isinf(flips.size).all(axis=1) & touchable
            if resisted.any():
                flips.move[sources.spread(resisted)], flips.size[resisted] = self._restart(
                    targets[resisted], restart
                )
        nearest = flips.size.argmin(axis=1)
        descent = descent.narrowed(nearest)
        flips = Flips(sources.pick(flips.move, nearest), flips.size.min(axis=1, keepdims=True))
        refined = descent.descend(
            flips.move, np.nan_to_num(flips.size, posinf=0), iterations=25, first_step=0.5, leak=0
        )
        move, size = self._past_rounding(descent.shorten(flips.or_smaller(refined, sources)), sources)
        moves = [(sources.rows[a:b], move[a:b, 0]) for a, b in pairwise(sources.starts)]
        new_label = run(descent.copies.steps, np.concatenate([self._inputs(*each) for each in moves])).argmax(
            axis=1
        )
        flipped = np.isfinite(size[:, 0]) & (new_label != self.contest[targets].label)
        moves = [(self.field.sources[rows], each) for rows, each in moves]
        return np.where(flipped, size[:, 0], np.inf), np.where(flipped, new_label, NO_FLIP), moves

    def _past_rounding(self, flips: Flips, sources: Level) -> Flips:
        """Longer by more than can get lost when a move is added to the features."""
        largest = np.maximum.reduceat(self._largest_features[sources.rows], sources.starts[:-1])
        factor = 1 + ratio(1e-13 * largest[:, None], flips.size)
        return Flips(sources.scale(flips.move, factor), flips.size * factor)

    @cached_property
    def _largest_features(self) -> Float[np.ndarray, " sources"]:
        return np.abs(self.features).max(axis=1)

    def _inputs(
        self, rows: Int[np.ndarray, " touched"], move: Float[np.ndarray, "touched coordinates"]
    ) -> Float[np.ndarray, "touched width"]:
        """From the perturbed features, as the user will compute them."""
        features, weight = self.features[rows] + self.threat.change(move), self.field.noise.weight
        return features if weight is None else features @ weight

    def _restart(self, targets: Int[np.ndarray, " targets"], restart: int) -> Flips:
        """First as if there were no activations, then from random moves, with a generator for each node."""
        descent, (leak, factor) = (
            Descent.on(self.field, self.threat, self.contest, targets),
            RESTARTS[restart],
        )
        sources, (move, size) = descent.copies.sources, descent.linearised(LEAK)
        if restart == 0:
            return descent.descend(
                *descent.stretch(descent.linearised(leak=10)[0]), iterations=20, first_step=1, leak=leak
            )
        normal = [
            np.random.default_rng([self.seed, node, restart]).standard_normal((rows, *move.shape[1:]))
            for node, rows in zip(self.field.nodes[targets], sources.sizes, strict=True)
        ]
        random = self.threat.steepest(self.threat.restrict(np.concatenate(normal), sources), size, sources)
        return descent.descend(*descent.stretch(factor * random), iterations=20, first_step=1, leak=leak)
