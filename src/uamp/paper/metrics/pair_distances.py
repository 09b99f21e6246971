"""Theorem 3 on data: FCD_1 beside the W1 of an SGC's outputs, over a seeded subset of pairs."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy import stats

from uamp.generalization.distance.transport import ExactTransport
from uamp.graphs.dataset import Dataset
from uamp.models.architectures.layers import Network
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import aggregated, evaluate
from uamp.models.form.operations import Aggregate
from uamp.noise.kinds import Noise, whole_distribution

Distances = Float[np.ndarray, " pairs"]
Clouds = Float[np.ndarray, "nodes draws _"]


def pair_distances(
    model: Network,
    graphs: Sequence[Dataset],
    noise: Noise,
    *,
    pairs: int,
    draws: int,
    seed: int,
    names: Sequence[str] = ("published", "corrected", "output"),
) -> dict[str, np.ndarray]:
    """Sample `pairs` node pairs, equally many from each graph, and compute the W1 distances in `names`.

    `output` is between the outputs, `corrected` between the features after `S^hops`, `published` after one S.
    The pairs and the draws depend on the seed alone.
    """
    rng = np.random.default_rng(seed)
    parts = []
    for index, data in enumerate(graphs):
        chosen = distinct_pairs(data.graph.num_nodes, -(-pairs // len(graphs)), rng)
        clouds = draw_clouds(model, data, noise, draws, rng)
        distances = {name: transport_distances(clouds[name], chosen) for name in names}
        parts.append({"graph": np.full(len(chosen), index), "pairs": chosen, **distances})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def transport_distances(points: Clouds, pairs: Int[np.ndarray, "pairs 2"]) -> Distances:
    transport = ExactTransport(draws=points.shape[1])
    return np.array([transport.distance(points[i], points[j]) for i, j in pairs])


def distinct_pairs(nodes: int, count: int, rng: np.random.Generator) -> Int[np.ndarray, "pairs 2"]:
    """Draw `count` pairs i < j uniformly without replacement, or all of them if there are no more."""
    total = nodes * (nodes - 1) // 2
    numbers = rng.choice(total, min(count, total), replace=False)
    pairs_before = np.cumsum(np.arange(nodes)) - np.arange(nodes)
    larger = np.searchsorted(pairs_before, numbers, side="right") - 1
    return np.column_stack([numbers - pairs_before[larger], larger])


def correlations(inputs: Distances, outputs: Distances) -> dict[str, float]:
    """Spearman's and Pearson's correlation, or 0 if a distance is constant, as for a constant model."""
    if np.ptp(inputs) == 0 or np.ptp(outputs) == 0:
        return {"spearman": 0.0, "pearson": 0.0}
    return {
        "spearman": float(stats.spearmanr(inputs, outputs).statistic),
        "pearson": float(stats.pearsonr(inputs, outputs).statistic),
    }


def largest_ratio(inputs: Distances, outputs: Distances) -> float:
    """The largest `outputs / inputs`, skipping inputs that are only rounding. Estimates C_L from below."""
    apart = inputs > 1e-9 * inputs.max()
    return float(np.max(outputs[apart] / inputs[apart], initial=0))


def draw_clouds(
    model: Network, data: Dataset, noise: Noise, draws: int, rng: np.random.Generator
) -> dict[str, Clouds]:
    operator = model.operator(data.graph)
    inputs = data.features[:, None] + next(
        whole_distribution(noise, data.graph, data.features).batches(rng, draws, draws)
    )
    return {
        "published": aggregated(operator, inputs),
        "corrected": evaluate(Form.chain(Aggregate(operator) for _ in range(model.hops)), inputs),
        "output": evaluate(model.form_on(data.graph), inputs),
    }
