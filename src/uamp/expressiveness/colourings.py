"""The colours of several graphs' nodes, or of their k-tuples of nodes, and one round of refining them."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from uamp.expressiveness.ranks import multiset_ranks, pair_ranks, row_ranks
from uamp.graphs.batch import graph_of_each_node, is_simple
from uamp.graphs.graph import Graph


@dataclass(frozen=True)
class NodeColouring:
    """1-WL's node colours. `links` lists each pair of distinct adjacent nodes in both directions."""

    colours: Int[np.ndarray, " nodes"]
    sizes: Int[np.ndarray, " graphs"]
    links: Int[np.ndarray, "2 links"]
    kinds: Int[np.ndarray, " links"]
    """Two links have the same kind if their edges have the same weights in each direction."""

    @classmethod
    def of(cls, batch: Graph, sizes: Int[np.ndarray, " graphs"], labels: Int[np.ndarray, " nodes"]) -> Self:
        if is_simple(batch):
            return cls(labels, sizes, batch.edges.T.copy(), np.zeros(len(batch.edges), np.int64))
        nodes, weights = batch.num_nodes, pd.factorize(batch.weights)[0]
        looped = batch.edges[:, 0] == batch.edges[:, 1]
        loops = multiset_ranks(weights[looped], batch.edges[looped, 0], nodes)
        (source, target), weights = batch.edges[~looped].T, weights[~looped]
        link, ends = pd.factorize(np.concatenate([source * nodes + target, target * nodes + source]))
        kinds = multiset_ranks(np.concatenate([2 * weights, 2 * weights + 1]), link, len(ends))
        return cls(pair_ranks(labels, loops), sizes, np.stack(np.divmod(ends, nodes)), kinds)

    def histograms(self) -> Int[np.ndarray, " graphs"]:
        return multiset_ranks(self.colours, graph_of_each_node(self.sizes), len(self.sizes))

    def refined(self) -> Self:
        node, neighbour = self.links
        seen = self.colours[neighbour]
        messages = pair_ranks(seen, self.kinds) if self.kinds.any() else seen
        return replace(
            self, colours=pair_ranks(self.colours, multiset_ranks(messages, node, len(self.colours)))
        )

    def only(self, graphs: Bool[np.ndarray, " graphs"]) -> Self:
        nodes = np.repeat(graphs, self.sizes)
        kept = nodes[self.links[0]]
        links = (nodes.cumsum() - 1).take(self.links.compress(kept, axis=1))
        return type(self)(self.colours[nodes], self.sizes[graphs], links, self.kinds[kept])

    def pair_colours(self) -> Int[np.ndarray, "graphs nodes nodes"]:
        """Colour each node pair by its nodes' colours and its link. The graphs must have one size."""
        size = self.sizes[0]
        own = self.colours.reshape(-1, size)
        joints = np.tile(np.eye(size, dtype=np.int64), (len(own), 1))
        joints[self.links[0], self.links[1] % size] = self.kinds + 2
        return pair_ranks(pair_ranks(own[:, :, None], own[:, None, :]), joints.reshape(-1, size, size))


@dataclass(frozen=True)
class TupleColouring:
    """The lecture's k-WL, for graphs of one size: each position of a tuple is varied on its own."""

    colours: Int[np.ndarray, "graphs *nodes"]

    @classmethod
    def of(cls, pairs: Int[np.ndarray, "graphs nodes nodes"], k: int) -> Self:
        """A tuple starts with the colour of the ordered subgraph that it spans."""
        colours = np.zeros((), np.int64)
        for positions in combinations(range(k), 2):
            others = [1 + position for position in range(k) if position not in positions]
            colours = pair_ranks(colours, np.expand_dims(pairs, others))
        return cls(colours)

    def histograms(self) -> Int[np.ndarray, " graphs"]:
        return row_ranks(self.colours.reshape(len(self.colours), -1))

    def refined(self) -> Self:
        colours = self.colours
        for axis in range(1, colours.ndim):
            colours = pair_ranks(
                colours, np.expand_dims(row_ranks(np.moveaxis(self.colours, axis, -1)), axis)
            )
        return type(self)(colours)

    def only(self, graphs: Bool[np.ndarray, " graphs"]) -> Self:
        return type(self)(self.colours[graphs])
