"""The report and single explanations on a large graph."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np

import uamp
from _citations import NOISE, Case
from _common import measured
from uamp.reporting.report import findings, page


def report_rows(case: Case, given: Namespace) -> Iterator[dict[str, Any]]:
    problem, path, headline = case.problem, given.cache / "report.html", page.headline
    seen: dict[str, Any] = {}

    def error_bars(*arguments: Any, **options: Any) -> uamp.Moments:
        moments = uamp.propagate(*arguments, **options)
        seen["error_bars_end"] = perf_counter()
        return moments

    with (
        patch.object(findings, "propagate", error_bars),
        patch.object(page, "headline", lambda found: seen.setdefault("counts", headline(found))),
    ):
        run = measured(partial(uamp.report, *problem, NOISE, path, seconds=given.seconds), trimmed=True)
    yield {
        "seconds": run.seconds,
        "after_error_bars_over_seconds": (perf_counter() - seen["error_bars_end"]) / given.seconds,
        "peak_gb": run.peak_gb,
        "page_mb": path.stat().st_size / 1e6,
    } | {name: seen["counts"][name] for name in ("most_draws", "tried", "attacked", "explained")}


def explanation_rows(case: Case, given: Namespace) -> Iterator[dict[str, Any]]:
    """Three random nodes, and that of the largest degree."""
    degrees, unit = np.bincount(case.data.graph.edges[:, 0], minlength=case.nodes), case.plain_draw
    for node in [*case.random_nodes(3), degrees.argmax()]:
        run = measured(partial(uamp.explain, *case.problem, NOISE, int(node)), trimmed=True)
        yield {"degree": degrees[node], "plain_draws": run.seconds / unit, "peak_gb": run.peak_gb}
