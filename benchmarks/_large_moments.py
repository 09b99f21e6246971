"""`auto` on all nodes of a large graph, against plain sampling at equal error."""

import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import uamp
from _citations import NOISE, Case
from _common import measured
from uamp.moments.automatic import Stopping

SMALLER_GRAPHS = 2_000, 6_000, 20_000


def error_bar_rows(case: Case, given: Namespace) -> Iterator[dict[str, Any]]:
    yield _row(case, given.tolerance)


def growth_rows(case: Case, given: Namespace) -> Iterator[dict[str, Any]]:
    return (_row(replace(case, nodes=nodes), given.tolerance) for nodes in SMALLER_GRAPHS)


def class_rows(case: Case, given: Namespace) -> Iterator[dict[str, Any]]:
    for classes in (case.classes // 10, case.classes, case.classes * 10):
        small = replace(case, nodes=SMALLER_GRAPHS[0], classes=classes)
        attack = partial(uamp.attack, *small.problem)
        attack(nodes=[0])  # Loads kernels.
        attacked = measured(partial(attack, nodes=small.random_nodes(20)))
        yield _row(small, given.tolerance) | {"attack_seconds": attacked.seconds}


def _row(case: Case, tolerance: float) -> dict[str, Any]:
    """A plain draw runs on PyTorch's or BLAS's threads, and `auto` on Numba's. Give them the same number."""
    unit, method = case.plain_draw, uamp.Automatic(tolerance=tolerance)
    uamp.propagate(*replace(case, nodes=200).problem, NOISE, method=uamp.Sampling(draws=2))  # Loads kernels.
    start = time.process_time()
    run = measured(lambda: uamp.propagate(*case.problem, NOISE, method=method), trimmed=True)
    error = run.result.accuracy.std
    return {
        "nodes": case.nodes,
        "classes": case.classes,
        "method": run.result.method.replace(" ", "-"),
        "most_draws": run.result.draws,
        "estimated_error": error,
        "seconds": run.seconds,
        "cpu_seconds": time.process_time() - start,
        "milliseconds_an_edge": 2e3 * run.seconds / len(case.data.graph.edges),
        "plain_draws": round(run.seconds / unit),
        "speed_up_at_equal_error": Stopping(error).gaussian_draws * unit / run.seconds,
        "peak_gb": run.peak_gb,
    }
