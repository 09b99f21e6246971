"""Which pairs of nodes need a covariance block after each hop.

Going forward, a block is zero outside the pattern of `S P S'`, where P is the previous pattern. Going
backward, it cannot reach an output node's own block outside the pattern of `S' P S`, where P is the
next one. Either pattern is enough, so the two grow towards each other, the cheaper one first. Once both
hold more than `DENSE_ABOVE` of all pairs, the dense layout takes over.
"""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
from jaxtyping import Int
from scipy import sparse

from uamp._kernels.boolean_product import boolean_product
from uamp._kernels.jit import compiled
from uamp._kernels.sparse import Rows
from uamp._util.runtime import check_memory
from uamp.errors import TooLarge

Layout = Literal["auto", "sparse", "dense"]
Pattern: TypeAlias = sparse.csr_array | None
"""A symmetric boolean matrix with a full diagonal, or None for all pairs in the dense layout."""

DENSE_ABOVE = 0.5  # A share of all pairs. Above it the dense layout needs at most twice the memory.
MOST_PAIRS = 2**31 - 1  # Pairs are indexed with 32-bit integers.
FEWER_NODES = "ask for fewer nodes at a time with `nodes=`, or use `method=sampling`"


def plan_patterns(
    operators: Sequence[sparse.csr_array],
    *,
    coupled: bool,
    whole: bool,
    layout: Layout,
    limit: float | None = None,
    output: sparse.csr_array | None = None,
) -> list[Pattern]:
    """The pattern of the input and after each hop. Without `whole`, the last is `output` or diagonal."""
    links = [operator.astype(bool) for operator in operators]
    sources, levels = links[0].shape[1], len(links) + 1
    backward = [] if whole else [diagonal(links[-1].shape[0]) if output is None else output]
    if coupled and layout != "sparse":
        return _dense_between([], backward, levels)
    forward = [sparse.csr_array(np.ones((sources, sources), bool)) if coupled else diagonal(sources)]

    while True:
        fronts = forward[-1:] + backward[-1:]
        if layout == "dense" or (layout == "auto" and all(map(_is_crowded, fronts))):
            return _dense_between(forward, backward, levels)
        if len(forward) + len(backward) == levels:
            return [*forward, *reversed(backward)]
        growths = [(forward, links[len(forward) - 1])]
        if backward:
            growths.append((backward, links[-len(backward)].T.tocsr()))
        side, link = min(growths, key=lambda growth: count_walks(growth[0][-1], growth[1]))
        side.append(_spread(side[-1], link, limit))


def _dense_between(forward: Sequence[Pattern], backward: Sequence[Pattern], levels: int) -> list[Pattern]:
    # The dense layout hands back nothing but the output nodes' own blocks.
    output = backward[:1]
    return [*forward, *[None] * (levels - len(forward) - len(output)), *output]


def _is_crowded(pattern: sparse.csr_array) -> bool:
    return pattern.nnz > DENSE_ABOVE * pattern.shape[0] ** 2


def diagonal(nodes: int) -> sparse.csr_array:
    return sparse.eye_array(nodes, dtype=bool, format="csr")


def upper_triangle(pattern: Pattern) -> sparse.csr_array:
    """The pattern's upper triangle, sorted so that each row starts with its diagonal entry."""
    assert pattern is not None
    starts, columns = _upper_triangle(Rows.of(pattern))
    upper = sparse.csr_array((np.ones(len(columns), bool), columns, starts), pattern.shape)
    upper.sort_indices()
    return upper


@compiled
def _upper_triangle(pattern: Rows) -> tuple[Int[np.ndarray, " nodes+1"], Int[np.ndarray, " pairs"]]:
    nodes = len(pattern.starts) - 1
    starts, columns = (
        np.zeros(nodes + 1, np.int32),
        np.empty((len(pattern.columns) + nodes) // 2 + 1, np.int32),
    )
    for i in range(nodes):
        found = np.int64(starts[i])
        for entry in range(pattern.starts[i], pattern.starts[i + 1]):
            columns[found] = pattern.columns[entry]
            found += pattern.columns[entry] >= i
        starts[i + 1] = found
    return starts, columns[: starts[-1]]


def count_walks(pattern: sparse.csr_array, link: sparse.csr_array) -> float:
    """The number of terms in `link @ pattern @ link.T`, which bounds its number of pairs."""
    fan_out = np.bincount(link.indices, minlength=link.shape[1]).astype(float)
    return float(fan_out @ (pattern @ fan_out))


def _spread(pattern: sparse.csr_array, link: sparse.csr_array, limit: float | None) -> sparse.csr_array:
    nodes = link.shape[0]
    pairs = min(count_walks(pattern, link), nodes**2)
    # A `limit` means that the caller can split the work, so refuse a list that would take much of it.
    check_memory((64 if limit else 8) * pairs, "listing the pairs of nodes", FEWER_NODES, limit)
    if pairs > MOST_PAIRS:
        raise TooLarge(f"the covariance would have over {MOST_PAIRS:,} pairs of nodes: {FEWER_NODES}")
    return boolean_product(link, boolean_product(link, pattern).T.tocsr()) + diagonal(nodes)
