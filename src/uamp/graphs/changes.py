"""The changes that an attacker may make to a graph's edges."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from uamp._util.checks import as_array, node_ids, real_array, refuse_entries
from uamp.errors import UampError
from uamp.graphs.graph import Graph

FIXED = -1
"""Stands for the change of an edge that always stays."""

Changes = Int[np.ndarray, " chosen"]
Pairs = Int[np.ndarray, "pairs 2"]


@dataclass(frozen=True, eq=False)
class EdgeChanges:
    """A change deletes all edges between a pair of nodes, or adds one of weight 1. Self-loops stay."""

    graph: Graph
    full: Graph
    """The graph's edges, followed by all that may be added."""
    of_edge: Int[np.ndarray, " edges"]
    """The change that each of the full graph's edges belongs to, or `FIXED`."""
    pairs: Int[np.ndarray, "changes 2"]
    adds: Bool[np.ndarray, " changes"]
    room: Float[np.ndarray, " nodes"]
    """The most changes that may have an end at each node."""
    directed: bool

    @classmethod
    def of(
        cls,
        graph: Graph,
        candidates: ArrayLike | None = None,
        protected: ArrayLike | None = None,
        per_node: ArrayLike | None = None,
        directed: bool | None = None,
    ) -> Self:
        """The arguments are those of `uamp.edge_radius`."""
        directed = not graph.is_symmetric if directed is None else bool(directed)

        def keys(pairs: Pairs) -> Int[np.ndarray, " pairs"]:
            return (pairs if directed else np.sort(pairs, axis=1)) @ [graph.num_nodes, 1]

        listed, new = keys(graph.edges), _pairs(graph, candidates, "candidates")
        _refuse(graph, new[np.equal(*new.T)], "the candidate {} is a self-loop, and those never change")
        _refuse(graph, new[np.isin(keys(new), listed)], "the candidate {} is already an edge")
        kept = _protected_pairs(graph, protected)
        _refuse(graph, kept[~np.isin(keys(kept), listed)], "the protected pair {} is not an edge")
        new = new[np.unique(keys(new), return_index=True)[1]]
        edges = np.vstack([graph.edges, new, new[: 0 if directed else None, ::-1]])
        weights = np.append(graph.weights, np.ones(len(edges) - len(listed)))
        free = np.not_equal(*edges.T) & ~np.isin(keys(edges), keys(kept))
        of_edge = np.full(len(edges), FIXED)
        numbers, of_edge[free] = np.unique(keys(edges[free]), return_inverse=True)
        pairs = np.column_stack(np.divmod(numbers, graph.num_nodes))
        full = Graph(edges, weights, graph.num_nodes, graph.names)
        return cls(graph, full, of_edge, pairs, ~np.isin(numbers, listed), _room(graph, per_node), directed)

    def present(self, made: Changes) -> Bool[np.ndarray, " edges"]:
        """Which of the full graph's edges exist after these changes."""
        return self._listed ^ np.isin(self.of_edge, made)

    def allows(self, made: Changes) -> bool:
        nodes, counts = np.unique(self.pairs[made], return_counts=True)
        return bool((counts <= self.room[nodes]).all())

    @cached_property
    def _listed(self) -> Bool[np.ndarray, " edges"]:
        return np.arange(len(self.of_edge)) < len(self.graph.edges)


def _pairs(graph: Graph, given: ArrayLike | None, name: str) -> Pairs:
    """From node numbers or names."""
    pairs = _array(given, name)
    if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2):
        raise UampError(
            f"`{name}=` must have shape (k, 2), one row for each pair of nodes, not {pairs.shape}; "
            "transpose an edge_index"
        )
    if graph.names is not None and pairs.size and isinstance(pairs.flat[0], str):
        return graph.select(pairs.ravel()).reshape(-1, 2)
    return node_ids(pairs, graph.num_nodes, f"the pairs in `{name}=`").reshape(-1, 2)


def _protected_pairs(graph: Graph, given: ArrayLike | None) -> Pairs:
    if (mask := _array(given, "protected")).dtype != bool:
        return _pairs(graph, given, "protected")
    if mask.shape != (len(graph.edges),):
        raise UampError(
            f"the mask `protected=` has shape {mask.shape}, but the graph has {len(graph.edges):,} edges"
        )
    return graph.edges[mask]


def _array(given: ArrayLike | None, name: str) -> np.ndarray:
    try:
        return as_array([] if given is None else given)
    except ValueError:
        raise UampError(f"`{name}=` must be a list of pairs of nodes") from None


def _room(graph: Graph, per_node: ArrayLike | None) -> Float[np.ndarray, " nodes"]:
    room = real_array(np.inf if per_node is None else per_node, "`per_node=`")
    if room.shape not in ((), (graph.num_nodes,)):
        raise UampError(
            f"`per_node=` must be one number, or one for each of the {graph.num_nodes:,} nodes, "
            f"and not have the shape {room.shape}"
        )
    refuse_entries(room, ~(room >= 0) | (room != np.floor(room)), "`per_node=`", "a count from 0 up")
    return np.broadcast_to(room, graph.num_nodes)


def _refuse(graph: Graph, wrong: Pairs, message: str) -> None:
    if len(wrong):
        raise UampError(message.format("({}, {})".format(*graph.names_of(wrong[0]))))
