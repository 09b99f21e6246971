"""`uamp.wl_classes`."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations, count
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from uamp._util.checks import as_array, check_count
from uamp._util.runtime import check_memory
from uamp.errors import TooLarge, UampError
from uamp.expressiveness.ranks import multiset_ranks, pair_ranks, row_ranks
from uamp.graphs.batch import batch_graphs, check_one_for_each_node, graph_of_each_node, is_simple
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


LARGEST_K = 8
MOST_TUPLES = 30_000_000
BYTES_PER_TUPLE = 100

Classes = Int[np.ndarray, " graphs"]


def wl_classes(
    graphs: Iterable[Graph],
    k: int = 1,
    *,
    node_labels: Sequence[Collection[Hashable]] | None = None,
    rounds: int | None = None,
) -> Classes:
    """One number for each graph, equal where the Weisfeiler-Leman test k-WL cannot tell them apart.

    The numbers rise in order of first appearance. Different ones prove that two graphs are not isomorphic.
    Equal ones prove nothing.

    Args:
        k: 2 is as strong as 1, and 3 as the folklore 2-WL.
        node_labels: for each graph, a label for each node.
        rounds: stops 1-WL early. None goes on until the colours are stable.
    """
    check_count(k, "`k=`", minimum=1)
    if k > LARGEST_K:
        raise TooLarge(f"`k=` is limited to {LARGEST_K}, and {k} is more")
    if rounds is not None:
        check_count(rounds, "`rounds=`", minimum=0)
        if k > 1:
            raise UampError("`rounds=` is for 1-WL only")
    batch, sizes = batch_graphs(graphs)
    _check_tuples(1, sizes.max(), k)
    nodes = NodeColouring.of(batch, sizes, _numbered(node_labels, sizes))
    classes = _settled(nodes, rounds)
    return classes if k == 1 else _split_by_tuples(nodes, classes, k)


def _settled(colouring: NodeColouring | TupleColouring, rounds: int | None = None) -> Classes:
    """The graphs' classes once refinement ends. A graph alone in its class is not refined further."""
    classes = pd.factorize(colouring.histograms())[0]
    active = np.arange(len(classes))
    for _ in count() if rounds is None else range(rounds):
        shared = np.bincount(classes)[classes[active]] > 1
        if not shared.any():
            break
        if not shared.all():
            colouring, active = colouring.only(shared), active[shared]
        colours_before = np.count_nonzero(np.bincount(colouring.colours.ravel()))
        colouring = colouring.refined()
        if colouring.colours.max() + 1 == colours_before:
            break
        histograms = np.zeros_like(classes)
        histograms[active] = colouring.histograms()
        classes = pair_ranks(classes, histograms)
    return classes


def _split_by_tuples(nodes: NodeColouring, classes: Classes, k: int) -> Classes:
    """Split the 1-WL classes by k-WL. It refines 1-WL, so only graphs of one class need comparing."""
    counts = np.bincount(classes)
    for graphs, size in set(zip(counts[classes].tolist(), nodes.sizes.tolist(), strict=True)):
        _check_tuples(graphs, size, k)
    parts = np.zeros_like(classes)
    undecided = np.flatnonzero(counts[classes] > 1)
    _split_halves(nodes.only(counts[classes] > 1), classes[undecided], undecided, k, parts)
    return pair_ranks(classes, parts)


def _split_halves(nodes: NodeColouring, classes: Classes, graphs: Classes, k: int, parts: Classes) -> None:
    """Fill `parts[graphs]` by k-WL in each class. Bisection avoids a pass over all graphs per class."""
    distinct = np.unique(classes)
    if len(distinct) == 1:
        parts[graphs] = _settled(TupleColouring.of(nodes.pair_colours(), k))
    elif len(distinct):
        lower = classes < distinct[len(distinct) // 2]
        for half in (lower, ~lower):
            _split_halves(nodes.only(half), classes[half], graphs[half], k, parts)


def _check_tuples(graphs: int, size: int, k: int) -> None:
    if k == 1:
        return
    tuples = graphs * int(size) ** k
    which = f"a graph of {size:,} nodes"
    if graphs > 1:
        which = f"the {graphs:,} graphs of {size:,} nodes that 1-WL leaves together"
    if tuples > MOST_TUPLES:
        raise TooLarge(
            f"{k}-WL on {which} needs {tuples:,} tuples, and the limit is {MOST_TUPLES:,}: lower `k=`"
            + ", or compare fewer graphs at once" * (graphs > 1)
        )
    check_memory(BYTES_PER_TUPLE * tuples, f"{k}-WL on {which}", "lower `k=`")


def _numbered(
    node_labels: Sequence[Collection[Hashable]] | None, sizes: Int[np.ndarray, " graphs"]
) -> Int[np.ndarray, " nodes"]:
    if node_labels is None:
        return np.zeros(sizes.sum(), np.int64)
    check_one_for_each_node(node_labels, sizes, "node_labels")
    labels = map(_hashable, chain.from_iterable(map(_plain, node_labels)))
    try:
        return pd.factorize(np.fromiter(labels, object), use_na_sentinel=False)[0]
    except TypeError:
        raise UampError("a node's label must be a number, a text or a row of them") from None


def _plain(values: Any) -> Any:
    """Convert an array or a tensor to a list, because a tensor would be hashed by its identity."""
    return as_array(values).tolist() if hasattr(values, "shape") else values


def _hashable(label: Any) -> Hashable:
    plain = _plain(label)
    return tuple(plain) if isinstance(plain, list) else plain
