"""Which graphs a model tells apart, beside the Weisfeiler-Leman tests (Lemma 2 and Theorem 3)."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import comb
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from uamp._util.checks import nonnegative_number
from uamp._util.seeds import derive_seed
from uamp.expressiveness.ranks import pair_ranks, pairs_within
from uamp.expressiveness.wl import Classes, wl_classes
from uamp.graphs.graph import Graph
from uamp.graphs.graph_dataset import GraphDataset
from uamp.models.graph_level.classifier import GraphClassifier, check_classifier
from uamp.models.graph_level.gin import GIN
from uamp.models.graph_level.lecture import MPGNN, GraphGCN

ROUNDING = 1e-10  # Far above what float64 sums lose when nodes are renumbered.
IRRATIONAL = 2**0.5 - 1  # Corollary 6 requires an irrational eps.
GINS: dict[str, dict[str, Any]] = {
    "gin-0": {},
    "gin-eps": {"eps": IRRATIONAL},
    # A random ReLU network is linear on whole regions.
    "gin-tanh": {"eps": IRRATIONAL, "activation": "tanh"},
    "mean": {"aggregation": "mean"},
    "max": {"aggregation": "max"},
}
MODELS = [*GINS, "gcn", "mpgnn"]


def model_classes(model: GraphClassifier, data: GraphDataset, *, tolerance: float = ROUNDING) -> Classes:
    """One number for each graph, equal where the model's logits do not tell the graphs apart.

    A class splits where its sorted logits leave a gap of more than `tolerance` times the largest.
    """
    check_classifier(model)
    return _close_rows(model(data), nonnegative_number(tolerance, "tolerance"))


def _close_rows(outputs: Float[np.ndarray, "graphs outputs"], tolerance: float) -> Int[np.ndarray, " graphs"]:
    """Column by column, a class splits where its sorted values leave a gap."""
    classes, gap = np.zeros(len(outputs), np.int64), tolerance * np.abs(outputs).max()
    for column in outputs.T:
        order = np.lexsort([column, classes])
        runs = np.empty_like(classes)
        runs[order] = np.cumsum(np.diff(column[order], prepend=column[order[0]]) > gap)
        classes = pair_ranks(classes, runs)
    return classes


def separation_rows(
    graphs: Sequence[Graph], *, ks: Sequence[int], rounds: Sequence[int], width: int, draws: int, seed: int
) -> Iterator[dict[str, Any]]:
    """Count the pairs of graphs that each WL test and each random model cannot tell apart."""
    stable = wl_classes(graphs)
    pairs, left = comb(len(graphs), 2), pairs_within(stable)

    def row(
        classes: Classes, method: str, inputs: str, steps: int | None = None, draw: int | None = None
    ) -> dict[str, Any]:
        return {"method": method, "inputs": inputs, "rounds": steps, "draw": draw} | {
            "pairs": pairs,
            "left_by_1wl": left,
            "not_separated": pairs_within(classes),
            "beyond_1wl": left - pairs_within(pair_ranks(stable, classes)),
        }

    for k in ks:
        yield row(stable if k == 1 else wl_classes(graphs, k), f"{k}-wl", "constant")
    degrees = [np.bincount(graph.edges[:, 1], minlength=graph.num_nodes) for graph in graphs]
    datasets = {
        "constant": (GraphDataset.from_graphs(graphs, [np.ones((len(own), 1)) for own in degrees]), None),
        "degree": (GraphDataset.from_graphs(graphs), degrees),
    }
    for (inputs, (data, labels)), steps in product(datasets.items(), rounds):
        yield row(wl_classes(graphs, node_labels=labels, rounds=steps), "1-wl", inputs, steps)
        for name, draw in product(MODELS, range(draws)):
            model = _random_model(
                name, data.width, width, steps, derive_seed(seed, name, inputs, steps, draw)
            )
            yield row(model_classes(model, data), name, inputs, steps, draw)


def _random_model(name: str, features: int, width: int, rounds: int, seed: int) -> GraphClassifier:
    """`layers` is `rounds` plus the steps that send no message: the readout, and an MPGNN's first."""
    if name in GINS:
        return GIN.initial(features, width, hidden=width, layers=rounds, seed=seed, **GINS[name])
    kind, silent = (GraphGCN, 1) if name == "gcn" else (MPGNN, 2)
    return kind.initial(features, width, hidden=width, layers=rounds + silent, seed=seed)
