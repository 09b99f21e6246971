"""Noise on the edges."""

import copy
from collections.abc import Iterator, Mapping

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.noise.distribution import NoiseDistribution
from uamp.noise.kinds import GivenNoise, Noise, Values
from uamp.noise.other_kinds import probabilities

ONLY_SAMPLED = (
    "EdgeNoise can only be sampled: use `method=sampling` for the moments, "
    "and `method=sampled` or uamp.smooth_bits for radii"
)


class EdgeNoise(Noise):
    """Each edge is missing with the probability `drop`, in both its directions together.

    `drop` is one number, or has one for each of the graph's edges, in their order.

    With `add`, each pair of nodes without an edge gets one of weight 1 with that probability. In a graph
    whose edges all go both ways, so does the new one. With `directed`, each direction is drawn apart.
    Self-loops stay as they are. The model normalises each drawn graph anew.

    `EdgeNoise(0.1) + noise` adds noise on the features. A missing edge takes its own features with it.
    """

    def __init__(self, drop: ArrayLike, *, add: float = 0.0, directed: bool = False) -> None:
        self.drop, self.directed = probabilities(drop, "drop"), directed
        if self.drop.ndim > 1 or np.ndim(add):
            raise UampError(
                "drop must be one probability or a list with one for each edge, and add must be one"
            )
        self.add = float(probabilities(add, "add"))
        self.features: GivenNoise | None = None

    def __add__(self, other: GivenNoise) -> "EdgeNoise":
        if (
            not isinstance(other, Noise | Mapping)
            or isinstance(other, EdgeNoise)
            or self.features is not None
        ):
            raise UampError("EdgeNoise combines with one noise on the features")
        return self.with_features(other)

    __radd__ = __add__

    def with_features(self, noise: GivenNoise) -> "EdgeNoise":
        both = copy.copy(self)
        both.features = noise
        return both

    def drop_on(self, graph: Graph) -> Float[np.ndarray, " edges"]:
        if self.drop.shape not in ((), (len(graph.edges),)):
            raise UampError(
                f"drop has {len(self.drop):,} probabilities, but the graph has {len(graph.edges):,} edges"
            )
        return self.drop * np.ones(len(graph.edges))

    def on(self, graph: Graph, nodes: Int[np.ndarray, " nodes"], values: Values) -> NoiseDistribution:
        raise UampError(ONLY_SAMPLED)

    def graphs(
        self, graph: Graph, rng: np.random.Generator
    ) -> Iterator[tuple[Graph, Bool[np.ndarray, " edges"]]]:
        """Draws without end, each with the mask of the edges that it has kept."""
        nodes = graph.num_nodes
        ends = graph.edges if self.directed else np.sort(graph.edges, axis=1)
        _, first, pair_of_edge = np.unique(ends @ [nodes, 1], return_index=True, return_inverse=True)
        drop = self.drop_on(graph)
        if (differs := drop != drop[first][pair_of_edge]).any():
            raise UampError(
                f"the edges between the nodes {ends[differs.argmax()].tolist()} go missing together, so they "
                f"need one probability{'' if self.directed else ', or else `directed=True`'}"
            )
        both_ways = not self.directed and graph.is_symmetric
        listed = graph.edges @ [nodes, 1]
        check_memory(100 * self.add * nodes**2, "adding so many edges", "lower `add=`")
        while True:
            kept = (rng.random(len(first)) >= drop[first])[pair_of_edge] | np.equal(*graph.edges.T)
            drawn = rng.choice(nodes**2, rng.binomial(nodes**2, self.add), replace=False)
            new = np.column_stack(np.divmod(drawn[~np.isin(drawn, listed)], nodes))
            new = new[new[:, 0] < new[:, 1]] if both_ways else new[new[:, 0] != new[:, 1]]
            new = np.vstack([new, new[:, ::-1]]) if both_ways else new
            weights = np.append(graph.weights[kept], np.ones(len(new)))
            yield Graph(np.vstack([graph.edges[kept], new]), weights, nodes), kept
