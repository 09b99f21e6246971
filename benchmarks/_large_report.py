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
    unit = case.plain_draw

    def error_bars(*arguments: Any, **options: Any) -> uamp.Moments:
        start, moments = perf_counter(), uamp.propagate(*arguments, **options)
        seen.update(error_bars_end=perf_counter(), error_bars=perf_counter() - start, moments=moments)
        return moments

    with (
        patch.object(findings, "propagate", error_bars),
        patch.object(page, "headline", lambda found: seen.setdefault("counts", headline(found))),
    ):
        run = measured(partial(uamp.report, *problem, NOISE, path, seconds=given.seconds), trimmed=True)
    yield {
        "seconds": run.seconds,
        "error_bars_in_plain_draws": round(seen["error_bars"] / unit),
        "their_draws": seen["moments"].draws,
        "their_estimated_error": seen["moments"].accuracy.std,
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
