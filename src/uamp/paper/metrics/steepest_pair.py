"""The published C: the largest ratio of the outputs' W1 to FCD_1, over all pairs of nodes."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from uamp.graphs.dataset import Dataset
from uamp.models.architectures.layers import Network
from uamp.noise.kinds import Noise
from uamp.paper.metrics.pair_distances import Clouds, draw_clouds, largest_ratio, transport_distances

SOLVED_PAIRS = 150
REPEATS = 5
MOST_NODES = 6_000  # Ranking is quadratic. The paper's largest graph has 5,201.
ROWS_AT_ONCE = 256


def steepest_ratios(
    model: Network, graphs: Sequence[Dataset], noise: Noise, *, draws: int, seed: int
) -> Float[np.ndarray, " repeats"]:
    """`steepest_ratio` on independent draws. The first is the result, and all give its standard error."""
    generators = np.random.default_rng(seed).spawn(REPEATS)
    return np.array([steepest_ratio(model, graphs, noise, draws=draws, rng=rng) for rng in generators])


def steepest_ratio(
    model: Network, graphs: Sequence[Dataset], noise: Noise, *, draws: int, rng: np.random.Generator
) -> float:
    """Rank each graph's pairs by a cheap ratio, and solve the transport problems of the first few."""
    inputs, outputs = [], []
    for data in graphs:
        clouds = draw_clouds(model, data, noise, draws, rng)
        nodes = rng.permutation(data.graph.num_nodes)[:MOST_NODES]
        before, after = clouds["published"][nodes], clouds["output"][nodes]
        pairs = leading_pairs(before, after, -(-SOLVED_PAIRS // len(graphs)))
        inputs.append(transport_distances(before, pairs))
        outputs.append(transport_distances(after, pairs))
    return largest_ratio(np.concatenate(inputs), np.concatenate(outputs))


def leading_pairs(inputs: Clouds, outputs: Clouds, count: int) -> Int[np.ndarray, "pairs 2"]:
    """The `count` pairs with the largest output/input ratio of the marginals' W2, from sorted draws.

    The distance between the means would not do: nodes with equal means would fill the list.
    """
    before, after = _quantiles(inputs), _quantiles(outputs)
    rounding = 1e-12 * np.square(before).sum(axis=1).max()
    pairs, ratios = [], []
    for start in range(0, len(before), ROWS_AT_ONCE):
        below, above = _squared_distances(before, start), _squared_distances(after, start)
        ratio = np.divide(above, below, out=np.zeros_like(above), where=np.triu(below > rounding, k=1))
        leaders = np.argpartition(-ratio, min(count, ratio.size - 1), axis=None)[:count]
        pairs.append(start + np.column_stack(np.unravel_index(leaders, ratio.shape)))
        ratios.append(ratio.flat[leaders])
    return np.concatenate(pairs)[np.argsort(-np.concatenate(ratios))[:count]]


def _quantiles(clouds: Clouds) -> Float[np.ndarray, "nodes entries"]:
    rows = np.sort(clouds, axis=1).reshape(len(clouds), -1)
    return rows - rows.mean(axis=0)


def _squared_distances(
    points: Float[np.ndarray, "nodes entries"], start: int
) -> Float[np.ndarray, "rows later"]:
    """Squared distances from the block of rows at `start` to all rows from `start` on."""
    later = points[start:]
    squares = np.einsum("ij,ij->i", later, later)
    return squares[:ROWS_AT_ONCE, None] + squares - 2 * later[:ROWS_AT_ONCE] @ later.T
