"""Theorem 3 on data: FCD_1 beside the W1 of an SGC's outputs, over a seeded subset of pairs."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np
from jaxtyping import Float, Int
from scipy import stats

from uamp.data.dataset import Dataset
from uamp.generalization.transport import ExactTransport
from uamp.models.network import Network
from uamp.models.steps import Aggregate, run, unroll
from uamp.noise import Noise, whole_field

Distances = Float[np.ndarray, " pairs"]
Clouds = Float[np.ndarray, "nodes draws _"]


def pair_distances(
    model: Network, graphs: Sequence[Dataset], noise: Noise, *, pairs: int, draws: int, seed: int
) -> dict[str, np.ndarray]:
    """`pairs` pairs, shared equally among the graphs, with three distances from the same draws.

    They are between the `output`s, after the model's `S^hops` (`corrected`), and after one S (`published`).
    """
    rng = np.random.default_rng(seed)
    parts = []
    for index, data in enumerate(graphs):
        chosen = distinct_pairs(data.graph.num_nodes, -(-pairs // len(graphs)), rng)
        distances = {
            name: transport_distances(points, chosen)
            for name, points in draw_clouds(model, data, noise, draws, rng).items()
        }
        parts.append({"graph": np.full(len(chosen), index), "pairs": chosen, **distances})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def transport_distances(points: Clouds, pairs: Int[np.ndarray, "pairs 2"]) -> Distances:
    transport = ExactTransport(draws=points.shape[1])
    return np.array([transport.distance(points[i], points[j]) for i, j in pairs])


def distinct_pairs(nodes: int, count: int, rng: np.random.Generator) -> Int[np.ndarray, "pairs 2"]:
    """Uniform among the pairs i < j, without replacement; all of them if there are at most `count`."""
    total = nodes * (nodes - 1) // 2
    numbers = rng.choice(total, min(count, total), replace=False)
    pairs_before = np.cumsum(np.arange(nodes)) - np.arange(nodes)
    larger = np.searchsorted(pairs_before, numbers, side="right") - 1
    return np.column_stack([numbers - pairs_before[larger], larger])


def correlations(inputs: Distances, outputs: Distances) -> dict[str, float]:
    """Both are 0 if either distance is constant, as for a model whose output never changes."""
    if np.ptp(inputs) == 0 or np.ptp(outputs) == 0:
        return {"spearman": 0.0, "pearson": 0.0}
    return {
        "spearman": float(stats.spearmanr(inputs, outputs).statistic),
        "pearson": float(stats.pearsonr(inputs, outputs).statistic),
    }


def largest_ratio(inputs: Distances, outputs: Distances) -> float:
    """Over the pairs that are apart by more than rounding. It estimates C_L from below."""
    apart = inputs > 1e-9 * inputs.max()
    return float(np.max(outputs[apart] / inputs[apart], initial=0))


def draw_clouds(
    model: Network, data: Dataset, noise: Noise, draws: int, rng: np.random.Generator
) -> dict[str, Clouds]:
    operator = model.operator(data.graph)
    inputs = data.features[:, None] + next(
        whole_field(noise, data.graph, data.features).batches(rng, draws, draws)
    )
    return {
        "published": Aggregate(operator)(inputs),
        "corrected": run(repeat(Aggregate(operator), model.hops), inputs),
        "output": run(unroll(model.layers, repeat(operator)), inputs),
    }
