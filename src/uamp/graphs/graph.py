"""A directed, weighted graph, and the matrices derived from it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from numpy.typing import ArrayLike
from scipy import sparse

from uamp._util.checks import check_count, finite_array, node_ids, select_nodes
from uamp._util.lookup import UNKNOWN, Lookup
from uamp.errors import UampError


@dataclass(frozen=True, eq=False)
class Graph:
    """Edges as given: nothing is symmetrised, merged or normalised. Build one with a `from_` method."""

    edges: Int[np.ndarray, "edges 2"]
    """(edges, 2) rows of source and target."""
    weights: Float[np.ndarray, " edges"]
    num_nodes: int
    names: Shaped[np.ndarray, " nodes"] | None = None
    """The nodes' names from NetworkX or from files, or None. `names[result.nodes]` names a result's rows."""
    has_known_edges: bool = True
    """False stands in for the graph of an imported model in which none was found."""
    operators: dict[object, Any] = field(default_factory=dict, init=False, repr=False)
    """A cache of the operators and forms that models have built from the edges."""

    def __post_init__(self) -> None:
        # An edit in place would leave the cached `operators` stale.
        self.edges.flags.writeable = self.weights.flags.writeable = False

    @classmethod
    def from_edges(cls, edges: ArrayLike, num_nodes: int, weights: ArrayLike | None = None) -> Self:
        """A graph from (m, 2) rows of source and target. List an undirected edge in both directions."""
        check_count(num_nodes, "num_nodes", minimum=1)
        pairs = node_ids(edges, num_nodes, "edges")
        if pairs.size == 0:
            pairs = pairs.reshape(0, 2)
        if pairs.ndim != 2 or pairs.shape[1] != 2:
            raise UampError(
                f"edges must have shape (m, 2), one row of source and target for each edge, "
                f"not {pairs.shape}; for an edge_index, use Graph.from_edge_index"
            )
        strengths = np.ones(len(pairs)) if weights is None else finite_array(weights, "edge weights")
        if strengths.shape != (len(pairs),):
            raise UampError(f"edge weights must have shape ({len(pairs)},), not {strengths.shape}")
        return cls(pairs, strengths, int(num_nodes))

    @classmethod
    def from_edge_index(cls, edge_index: ArrayLike, num_nodes: int, weights: ArrayLike | None = None) -> Self:
        """A graph from PyTorch Geometric's (2, m) array or tensor, with the sources above the targets."""
        pairs = finite_array(edge_index, "edge_index")
        if pairs.ndim != 2 or len(pairs) != 2:
            raise UampError(f"edge_index must have shape (2, m), not {pairs.shape}")
        return cls.from_edges(pairs.T, num_nodes, weights)

    @classmethod
    def from_scipy(cls, adjacency: sparse.sparray | sparse.spmatrix) -> Self:
        """A graph from a sparse matrix whose entry [i, j] is the weight of the edge from i to j."""
        if not sparse.issparse(adjacency) or adjacency.shape != adjacency.shape[:1] * 2:
            raise UampError("the adjacency must be a square SciPy sparse matrix")
        entries = sparse.coo_array(adjacency, copy=True)
        entries.sum_duplicates()
        entries.eliminate_zeros()
        return cls.from_edge_index(entries.coords, adjacency.shape[0], entries.data)

    @classmethod
    def from_networkx(cls, graph: Any, *, weight: str | None = "weight") -> Self:
        """The nodes in the order of `graph.nodes`, with their names. Undirected edges go both ways.

        `weight` is the edge attribute to use, with 1 where it is missing, or None to use none.
        """
        if not hasattr(graph, "is_directed") or not hasattr(graph, "edges"):
            raise UampError(f"expected a NetworkX graph, not a {type(graph).__name__}")
        if weight not in ("weight", None) and not any(
            weight in about for *_, about in graph.edges(data=True)
        ):
            raise UampError(f"no edge has the attribute {weight!r}")
        number = {name: position for position, name in enumerate(graph)}
        edges = [(number[u], number[v], about.get(weight, 1)) for u, v, about in graph.edges(data=True)]
        if not graph.is_directed():
            edges += [(v, u, strength) for u, v, strength in edges if u != v]
        plain = cls.from_edges([edge[:2] for edge in edges], len(number), [edge[2] for edge in edges])
        return replace(plain, names=np.fromiter(number, object))

    def lookup(self) -> Lookup:
        return Lookup(range(self.num_nodes) if self.names is None else self.names)

    def select(self, nodes: ArrayLike | None) -> Int[np.ndarray, " selected"]:
        """Node numbers from a list of numbers or of string names, a boolean mask, or None for all."""
        if self.names is None or not _is_text(nodes):
            return select_nodes(nodes, self.num_nodes)
        names = np.fromiter([nodes] if isinstance(nodes, str) else cast(Iterable, nodes), object)
        found = self.lookup().positions(names)
        if (found == UNKNOWN).any():
            raise UampError(f"the graph has no node named {str(names[found.argmin()])!r}")
        return found

    def names_of(self, nodes: Int[np.ndarray, " selected"]) -> Shaped[np.ndarray, " selected"]:
        return nodes if self.names is None else self.names[nodes]

    def edges_within(self, nodes: Bool[np.ndarray, " nodes"]) -> Self:
        """The same nodes, with only the edges whose ends are both in `nodes`."""
        return self.with_edges(nodes[self.edges].all(axis=1))

    def with_edges(self, kept: Bool[np.ndarray, " edges"]) -> Self:
        return replace(self, edges=self.edges[kept], weights=self.weights[kept])

    @property
    def is_symmetric(self) -> bool:
        """Each edge has one in the other direction, of whatever weight."""
        forwards, backwards = (
            np.unique(self.edges @ key) for key in ([self.num_nodes, 1], [1, self.num_nodes])
        )
        return np.array_equal(forwards, backwards)

    def adjacency(self) -> sparse.csr_array:
        """`A[target, source]`, without self-loops. Repeated edges add up."""
        return self.with_edges(np.not_equal(*self.edges.T)).listed_adjacency()

    def loop_weights(self) -> Float[np.ndarray, " nodes"]:
        """The weight of each node's last listed self-loop, or 1 where it lists none."""
        source, target = self.edges.T
        last_first = np.flatnonzero(source == target)[::-1]
        looped, position = np.unique(source[last_first], return_index=True)
        weights = np.ones(self.num_nodes)
        weights[looped] = self.weights[last_first[position]]
        return weights

    def listed_adjacency(self) -> sparse.csr_array:
        """`A[target, source]` with the listed self-loops, which add up like other edges."""
        source, target = self.edges.T.astype(
            sparse.get_index_dtype(maxval=max(self.num_nodes, len(self.edges)))
        )
        listed = sparse.csr_array((self.weights, (target, source)), shape=(self.num_nodes, self.num_nodes))
        listed.eliminate_zeros()
        return listed

    def normalised_adjacency(self, *, self_loops: bool = True) -> sparse.csr_array:
        """`S = D^-1/2 (A + loops) D^-1/2` with in-degrees D, as in PyTorch Geometric's `GCNConv`."""
        if self_loops:
            looped = self.adjacency() + sparse.diags_array(self.loop_weights())
        else:
            looped = self.listed_adjacency()
        degrees = looped.sum(axis=1)
        if (degrees < 0).any():
            node = degrees.argmin()
            raise UampError(
                f"the edge weights give node {self.names_of(node)} the degree {degrees[node]:g}, "
                "and a negative degree cannot be normalised"
            )
        scale = sparse.diags_array(np.where(degrees > 0, degrees, np.inf) ** -0.5)
        return sparse.csr_array(scale @ looped @ scale).sorted_indices()

    def laplacian(self) -> sparse.csr_array:
        """`D - A` of the undirected graph `(A + A') / 2`."""
        return sparse.csr_array(sparse.csgraph.laplacian(self.adjacency(), symmetrized=True) / 2)


def check_graph(graph: object) -> None:
    if not isinstance(graph, Graph):
        raise UampError(
            "graph must come from uamp.Graph.from_edges, from_edge_index, from_scipy or from_networkx, "
            f"not be a {type(graph).__module__}.{type(graph).__name__}"
        )


def _is_text(nodes: Any) -> bool:
    return isinstance(nodes, str) or (np.iterable(nodes) and isinstance(next(iter(nodes), None), str))
