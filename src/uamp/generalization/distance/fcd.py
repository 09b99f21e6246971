"""`uamp.fcd`: the feature convolution distance between nodes (Eq. 15)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from uamp._util.arithmetic import lengths_of
from uamp._util.checks import (
    check_choice,
    check_count,
    check_no_overflow,
    finite_array,
    node_ids,
    nonnegative_number,
)
from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.generalization.distance.convolved import NodeGaussians, convolve
from uamp.generalization.distance.transport import ExactTransport, Sinkhorn, Transport
from uamp.graphs.graph import Graph, check_graph
from uamp.noise.kinds import Noise, check_noise, gaussian_distribution

METHODS = {"auto": None, "exact": ExactTransport(), "sinkhorn": Sinkhorn()}
MAX_NODES_BY_TRANSPORT = 1_500  # Applies without `pairs`: a million problems of 1 ms or more each.
MAX_NORM = 16  # At higher orders, the shortest distances in a transport problem underflow.
ENTRIES_AT_ONCE = 2**20

Rows = Int[np.ndarray, " pairs"]
Distances = Float[np.ndarray, " pairs"]


def fcd(
    graph: Graph,
    features: ArrayLike,
    noise: Noise,
    *,
    hops: int = 2,
    p: float = 2,
    norm: float = 2,
    method: str | Transport = "auto",
    pairs: ArrayLike | None = None,
) -> Float[np.ndarray, "nodes nodes"] | Distances:
    """The paper's feature convolution distance between nodes, as (nodes, nodes) or for each row of `pairs`.

    It is the Wasserstein distance W_p between two nodes' Gaussian features after `hops` aggregations.

    Where it samples, all nodes' points come from the same normal draws. So equal distributions are at
    distance 0, a shift is measured exactly, `exact` is a pseudometric, and `pairs` changes no value. What
    depends on the covariances has a sampling error.

    Args:
        features: (nodes, features), the mean of the input.
        p: at least 1. Between different covariances, draws can show it up to `2 ln(draws)`: 9 by default.
        norm: the order of the norm between feature vectors. The default is Euclidean, whatever p is.
        method: `exact` or `sinkhorn` transport between draws, or an `ExactTransport` or `Sinkhorn` with
            settings of its own. `auto` takes a closed form for p = norm = 2, singular covariances included,
            and for zero noise. Otherwise it takes `exact`.
        pairs: (m, 2) node numbers.
    """
    checked = _check_arguments(graph, features, noise, hops, p, norm)
    if not isinstance(method, Transport):
        check_choice(method, METHODS, "FCD method")
    transport = method if isinstance(method, Transport) else METHODS[method]
    field = gaussian_distribution(noise, graph, checked, "fcd")
    if transport is None and field.cov.any() and not p == norm == 2:
        transport = ExactTransport()
    metric = _Metric(p, norm, transport)
    if pairs is None:
        _check_all_pairs(graph.num_nodes, transport)
        gaussians = convolve(graph, checked, field, hops, np.arange(graph.num_nodes))
        return _all_pairs(lambda first, second: metric.between(gaussians, first, second), graph.num_nodes)
    # Sorted within each pair, so that an iterative solver cannot tell (i, j) from (j, i).
    nodes, rows = np.unique(np.sort(_check_pairs(pairs, graph.num_nodes)), return_inverse=True)
    return metric.between(convolve(graph, checked, field, hops, nodes), rows[:, 0], rows[:, 1])


@dataclass(frozen=True)
class _Metric:
    p: float
    norm: float
    transport: Transport | None

    @np.errstate(over="ignore", invalid="ignore")
    def between(self, gaussians: NodeGaussians, first: Rows, second: Rows) -> Distances:
        if self.transport is not None:
            return self._by_transport(self.transport, gaussians, first, second)
        step = max(1, ENTRIES_AT_ONCE // gaussians.root[0].size)
        parts = [slice(start, start + step) for start in range(0, len(first), step)]
        found = np.concatenate([self._closed_form(gaussians, first[part], second[part]) for part in parts])
        check_no_overflow("the distances", found)
        return found

    def _closed_form(self, gaussians: NodeGaussians, first: Rows, second: Rows) -> Distances:
        if self.p == self.norm == 2:
            return gaussians.w2(first, second)
        return lengths_of(gaussians.mean[first] - gaussians.mean[second], self.norm)

    def _by_transport(
        self, transport: Transport, gaussians: NodeGaussians, first: Rows, second: Rows
    ) -> Distances:
        # The p-th moment of a Gaussian comes from near sqrt(p) deviations, and n draws reach sqrt(2 ln n).
        if self.p > (most := max(2, 2 * np.log(transport.draws))) and not all(
            np.allclose(gaussians.root[i], gaussians.root[j], rtol=1e-9, atol=0)
            for i, j in zip(first, second, strict=True)
        ):
            raise UampError(
                f"at p = {self.p:g} the distance between different covariances lies in tails that "
                f"{transport.draws:,} draws do not reach: p is limited to 2 ln(draws), here {most:.1f}"
            )
        # All nodes share centred draws. Equal distributions then get equal points, a shift is measured
        # exactly, and no distance depends on which other pairs were asked for.
        normal = np.random.default_rng(transport.seed).normal(size=(transport.draws, gaussians.mean.shape[1]))
        normal -= normal.mean(axis=0)
        clouds = (
            (gaussians.points(i, normal), gaussians.points(j, normal))
            for i, j in zip(first, second, strict=True)
        )
        return np.array([transport.distance(a, b, p=self.p, norm=self.norm) for a, b in clouds])


def _all_pairs(between: Callable[[Rows, Rows], Distances], nodes: int) -> Float[np.ndarray, "nodes nodes"]:
    matrix = np.zeros((nodes, nodes))
    for i in range(nodes - 1):
        later = np.arange(i + 1, nodes)
        matrix[i, i + 1 :] = matrix[i + 1 :, i] = between(np.full_like(later, i), later)
    return matrix


def _check_arguments(
    graph: Graph, features: ArrayLike, noise: Noise, hops: int, p: float, norm: float
) -> Float[np.ndarray, "nodes features"]:
    check_graph(graph)
    check_noise(noise)
    check_count(hops, "hops", minimum=0)
    for name, order in (("p", p), ("norm", norm)):
        if nonnegative_number(order, name) < 1:
            raise UampError(f"{name} must be at least 1, not {order!r}")
    if norm > MAX_NORM:
        raise UampError(f"norm is limited to {MAX_NORM}, not {norm!r}")
    array = finite_array(features, "features")
    if array.ndim != 2 or len(array) != graph.num_nodes or array.size == 0:
        raise UampError(f"features must have shape ({graph.num_nodes}, features), not {array.shape}")
    return array


def _check_pairs(pairs: ArrayLike, num_nodes: int) -> Int[np.ndarray, "pairs 2"]:
    ids = node_ids(pairs, num_nodes, "pairs")
    if ids.ndim != 2 or ids.shape[1] != 2 or ids.size == 0:
        raise UampError(f"pairs must have shape (m, 2) with at least one row, not {ids.shape}")
    return ids


def _check_all_pairs(nodes: int, transport: Transport | None) -> None:
    check_memory(8 * nodes**2, "the matrix of distances", "choose some with pairs=")
    if transport is not None and nodes > MAX_NODES_BY_TRANSPORT:
        raise UampError(
            f"transport between all pairs is limited to {MAX_NODES_BY_TRANSPORT:,} nodes, not {nodes:,}: "
            "choose some with pairs=, or use the closed form at p=2"
        )
