"""`ptpe` and `linear` on generated graphs, each in a process of its own."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np

import uamp
from _common import measured, timings

CASES = [("uniform", 100_000), ("uniform", 1_000_000), ("heavy-tailed", 100_000)]
DEGREE, WIDTH, CLASSES = 8, 16, 7
ANALYSES: dict[str, Any] = {"ptpe": partial(uamp.propagate, method="ptpe"), "linear": uamp.certify}


def scale_rows() -> Iterator[dict[str, Any]]:
    for method in ANALYSES:
        for kind, nodes in CASES:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                yield process.submit(_row, method, kind, nodes).result()


def _row(method: str, kind: str, nodes: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    # Squaring a uniform number gives the degrees a tail like k^-3, as preferential attachment does.
    ends = nodes * rng.random((nodes * DEGREE // 2, 2)) ** (1 if kind == "uniform" else 2)
    edges = rng.permutation(nodes)[ends.astype(int)]
    graph = uamp.Graph.from_edges(np.vstack([edges, edges[:, ::-1]]), nodes)
    del ends, edges
    features = rng.normal(size=(nodes, WIDTH))
    model = uamp.GCN.from_weights([(rng.normal(size=(WIDTH, out)) / 4, None) for out in (WIDTH, CLASSES)])
    arguments = model, graph, features, uamp.IndependentNoise(0.05 * np.abs(features))
    ANALYSES[method](*arguments, nodes=range(100))  # Loads the kernels.
    _, few = timings(lambda: ANALYSES[method](*arguments, nodes=range(100)), 3)
    graph.operators.clear()
    run = measured(lambda: ANALYSES[method](*arguments))
    return {
        "method": method,
        "graph": kind,
        "nodes": nodes,
        "largest_degree": np.bincount(graph.edges[:, 0]).max(),
        "seconds": run.seconds,
        "process_gb": run.peak_gb,
        "seconds_for_100_nodes": few,
    }
