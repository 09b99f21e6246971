"""`linear` and the attack on the same nodes of a large graph, and of a deep residual model."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

import uamp
from _citations import NOISE, Case
from _common import measured

DEEP_NODES, DEPTH = 5000, 8


def proof_rows(case: Case, given: Namespace) -> Iterator[dict[str, Any]]:
    return _rows(case, case.random_nodes(given.count), given.methods)


def hub_rows(case: Case, given: Namespace) -> Iterator[dict[str, Any]]:
    """The node of the largest degree."""
    return _rows(case, np.bincount(case.data.graph.edges[:, 0]).argmax(0, keepdims=True), given.methods)


def deep_rows(case: Case, given: Namespace) -> Iterator[dict[str, Any]]:
    deep = Case(case.cache, DEEP_NODES, case.classes, DEPTH)
    return _rows(deep, deep.random_nodes(given.deep_count), given.methods)


def _rows(case: Case, nodes: np.ndarray, methods: list[str]) -> Iterator[dict[str, Any]]:
    """The attack has no noise, so a ratio under noise also holds what the noise itself takes."""
    problem, unit, attacked = case.problem, case.plain_draw, None
    works = {
        "attack": lambda: uamp.attack(*problem, nodes=nodes),
        "linear": lambda: uamp.certify(*problem, NOISE, nodes=nodes),
        "noiseless": lambda: uamp.certify(*problem, uamp.IndependentNoise(0), nodes=nodes),
    }
    for name in sorted(methods):
        run = measured(works[name], trimmed=True)
        radius = run.result.radius
        attacked = radius if name == "attack" else attacked
        yield {
            "work": name,
            "nodes": len(nodes),
            "seconds_a_node": run.seconds / len(nodes),
            "plain_draws_a_node": run.seconds / len(nodes) / unit,
            "peak_gb": run.peak_gb,
            "median_radius": np.median(radius),
            "above_zero": np.mean(radius > 0),
        } | ({} if attacked is None else {"median_over_attack": np.median(radius / attacked)})
