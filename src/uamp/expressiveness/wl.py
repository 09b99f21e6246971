"""`uamp.wl_classes`."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import chain, count
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from uamp._util.checks import as_array, check_count
from uamp._util.runtime import check_memory
from uamp.errors import TooLarge, UampError
from uamp.expressiveness.colourings import NodeColouring, TupleColouring
from uamp.expressiveness.ranks import pair_ranks
from uamp.graphs.batch import batch_graphs, check_one_for_each_node
from uamp.graphs.graph import Graph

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
