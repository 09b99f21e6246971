"""`uamp.attack`: perturbations that change labels, which bound every sound radius from above."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from uamp.certificates.attacker import NO_FLIP, Attacker, Move
from uamp.certificates.certificate import check_classifier
from uamp.certificates.contest import Contest
from uamp.certificates.copies import chunks
from uamp.certificates.threat import Threat
from uamp.checks import check_count
from uamp.errors import UampError
from uamp.graph import Graph
from uamp.models.network import Network
from uamp.models.receptive import receptive_field
from uamp.noise import IndependentNoise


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
    unchecked_import: bool = False
    """As the model's."""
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
    clean = model.check_features(graph, features)
    attacker, count = Attacker(receptive, clean, threat, contest, seed), len(receptive.nodes)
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
        unchecked_import=model.unchecked_import,
        _moves=moves,
        _threat=threat,
        _num_nodes=graph.num_nodes,
    )
