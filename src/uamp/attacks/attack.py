"""`uamp.attack`: perturbations that change labels, which bound every sound radius from above."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from uamp._util.checks import check_count
from uamp.attacks.search import NO_FLIP, Attacker, Move
from uamp.attacks.sparse_search import SparseAttacker
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.architectures.binary import as_classifier
from uamp.models.model import Model
from uamp.models.receptive.chunking import subgraph_chunks
from uamp.models.receptive.opaque_field import OpaqueField, any_field
from uamp.noise.kinds import IndependentNoise
from uamp.specification.constraints import Limits
from uamp.specification.margins import ROUNDING, Margins
from uamp.specification.sparse_threat import SparseThreat, threat_on
from uamp.specification.threat_model import ThreatModel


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
    _basis: Float[np.ndarray, "features coordinates"] | None = field(repr=False)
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
        change = move if self._basis is None else move @ self._basis.T
        whole = np.zeros((self._num_nodes, change.shape[1]))
        whole[touched] = change
        return whole

    def entries(self, node: int) -> Int[np.ndarray, "entries 2"]:
        """The row and the column of each entry that the perturbation changes. With `norm=0` they are few."""
        return np.argwhere(self.perturbation(node))


def attack(
    model: Model,
    graph: Graph,
    features: ArrayLike,
    *,
    norm: float = 2,
    mask: ArrayLike | None = None,
    limits: Limits | None = None,
    nodes: ArrayLike | None = None,
    seed: int = 0,
) -> Attack:
    """Search for the smallest change to the features that flips each node's label, without noise.

    Args:
        norm: 0, 1, 2 or `numpy.inf`, of the change to the whole feature matrix. 0 counts the changed entries.
        limits: (low, high), the range that the features must stay in. `norm=0` needs it.
        mask: True where the attacker can touch: (nodes,), (features,) or (nodes, features). None for all.
        nodes: node numbers or a boolean mask, to work on their receptive fields only.
        seed: for the random restarts, which only the nodes that resist the first descent get.
    """
    check_count(seed, "seed", minimum=0)
    model = as_classifier(model, graph, features)
    clean = model.shaped_features(graph, features)
    receptive = any_field(model, graph, clean, IndependentNoise(0), nodes)
    threat, count = threat_on(receptive, clean, norm, mask, limits), len(receptive.nodes)
    if isinstance(receptive, OpaqueField):
        margins = Margins(receptive.logits(), max(ROUNDING, 100 * receptive.model.epsilon))
        chunks = list(np.arange(count)[:, None])
    else:
        margins = Margins(receptive.logits())
        chunks = subgraph_chunks(receptive, np.arange(count), model.num_classes * threat.widest)
    attacker = (
        SparseAttacker(receptive, clean, threat, margins)
        if isinstance(threat, SparseThreat)
        else Attacker(receptive, clean, threat, margins, seed)
    )
    radius, new_label, moves = np.empty(count), np.empty(count, np.int64), []
    for chunk in chunks:
        radius[chunk], new_label[chunk], found = attacker.flip(chunk)
        moves += found
    return Attack(
        nodes=receptive.nodes,
        label=margins.label,
        new_label=new_label,
        radius=radius,
        norm=threat.norm,
        unchecked_import=model.unchecked_import,
        _moves=moves,
        _basis=threat.basis if isinstance(threat, ThreatModel) else None,
        _num_nodes=graph.num_nodes,
    )
