"""Noise on the edges."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Int

from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.noise.field import NoiseField
from uamp.noise.kinds import Noise, Values
from uamp.noise.other_kinds import probabilities

ONLY_SAMPLED = "EdgeNoise can only be sampled: use `method=sampling` for the moments, or uamp.smooth_bits"


class EdgeNoise(Noise):
    """Each edge is missing with the probability `drop`, in both its directions together.

    With `add`, each pair of nodes without an edge gets one of weight 1 with that probability. In a graph
    whose edges all go both ways, so does the new one. With `directed`, each direction is drawn apart.
    Self-loops stay as they are. The model normalises each drawn graph anew.

    `EdgeNoise(0.1) + noise` adds noise on the features.
    """

    def __init__(self, drop: float, *, add: float = 0.0, directed: bool = False) -> None:
        if np.ndim(drop) or np.ndim(add):
            raise UampError("drop and add must each be one probability")
        self.drop, self.add = float(probabilities(drop, "drop")), float(probabilities(add, "add"))
        self.directed = directed
        self.features: Noise | None = None

    def __add__(self, other: Noise) -> "EdgeNoise":
        if not isinstance(other, Noise) or isinstance(other, EdgeNoise) or self.features is not None:
            raise UampError("EdgeNoise combines with one noise on the features")
        both = EdgeNoise(self.drop, add=self.add, directed=self.directed)
        both.features = other
        return both

    __radd__ = __add__

    def on(self, graph: Graph, nodes: Int[np.ndarray, " nodes"], values: Values) -> NoiseField:
        raise UampError(ONLY_SAMPLED)

    def graphs(self, graph: Graph, rng: np.random.Generator) -> Iterator[Graph]:
        """Draws without end."""
        nodes = graph.num_nodes
        ends = graph.edges if self.directed else np.sort(graph.edges, axis=1)
        pairs, pair_of_edge = np.unique(ends @ [nodes, 1], return_inverse=True)
        both_ways = not self.directed and is_symmetric(graph)
        listed = graph.edges @ [nodes, 1]
        check_memory(100 * self.add * nodes**2, "adding so many edges", "lower `add=`")
        while True:
            kept = (rng.random(len(pairs)) >= self.drop)[pair_of_edge] | np.equal(*graph.edges.T)
            drawn = rng.choice(nodes**2, rng.binomial(nodes**2, self.add), replace=False)
            new = np.column_stack(np.divmod(drawn[~np.isin(drawn, listed)], nodes))
            new = new[new[:, 0] < new[:, 1]] if both_ways else new[new[:, 0] != new[:, 1]]
            new = np.vstack([new, new[:, ::-1]]) if both_ways else new
            yield Graph(
                np.vstack([graph.edges[kept], new]), np.append(graph.weights[kept], np.ones(len(new))), nodes
            )


def is_symmetric(graph: Graph) -> bool:
    forwards, backwards = (
        np.unique(graph.edges @ key) for key in ([graph.num_nodes, 1], [1, graph.num_nodes])
    )
    return np.array_equal(forwards, backwards)
