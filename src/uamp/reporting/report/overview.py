"""The numbers at the top of a report, and in its four charts."""

from decimal import ROUND_HALF_EVEN, Context
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from uamp.graphs.graph import Graph
from uamp.reporting.flips import is_undecided
from uamp.reporting.report.findings import Findings, Positions, largest

LEAST_SAMPLE = 30  # Fewer nodes than this would draw a curve that misleads.
MOST_BARS = 20
LONGEST_NAME = 80

Json = dict[str, Any]


def number(value: float, rounding: str = ROUND_HALF_EVEN, digits: int = 3) -> float | str | None:
    """For JSON, which has neither NaN nor infinity."""
    if not np.isfinite(value):
        return None if np.isnan(value) else "Infinity"
    return float(Context(digits, rounding).create_decimal(float(value)))


def short_name(name: object) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME - 1]}…"


def degrees(graph: Graph) -> np.ndarray:
    """The number of other nodes that send to each node."""
    adjacency = graph.listed_adjacency()
    return np.diff(adjacency.indptr) - (adjacency.diagonal() != 0)


def headline(found: Findings) -> Json:
    request, risk = found.request, found.risk
    labelled, tried = request.truth >= 0, ~np.isnan(found.radius)
    # The nodes that were chosen for being fragile would bias a median.
    radii, attacks = (
        values[_finished_start(found.random_order(stage), values)]
        for stage, values in (("Proofs", found.radius), ("The attack", found.attack))
    )
    return {
        "rows": len(risk),
        "at_risk": np.sum(risk > request.delta),
        "expected": np.nansum(risk),
        **({} if found.margins is None else _doubts(found.margins, request.delta)),
        "median_risk": np.median(risk),
        "largest_risk": risk.max(),
        "labelled": labelled.sum(),
        "right": np.sum(found.label == request.truth),
        "tried": tried.sum(),
        "certified": np.sum(found.radius > 0),
        "sampled": len(radii),
        "certified_in_sample": np.sum(radii > 0),
        "median_radius": _median(radii, len(risk), "lower"),
        "attacked": np.sum(~np.isnan(found.attack)),
        "attack_sample": len(attacks),
        "median_attack": _median(attacks, len(risk), "higher"),
        "explained": len(found.explained),
    }


def _finished_start(order: Positions, values: Float[np.ndarray, " rows"]) -> Positions:
    """If the order is random, this is a random sample, whichever other positions were done."""
    return order[: np.append(np.isnan(values[order]), True).argmax()]


def _doubts(table: pd.DataFrame, delta: float) -> Json:
    return {
        "unsure": is_undecided(table["flip_low"], table["flip_high"], delta).sum(),
        "uncounted": table["flip_low"].isna().sum(),
        "least_draws": table["flip_draws"].replace(0, np.nan).min(),
        "most_draws": table["flip_draws"].max(),
    }


def _median(sample: Float[np.ndarray, " sample"], rows: int, method: Any) -> float | str | None:
    if len(sample) < min(LEAST_SAMPLE, rows):
        return None
    return number(
        np.quantile(sample, 0.5, method=method), "ROUND_FLOOR" if method == "lower" else "ROUND_CEILING"
    )


def charts(found: Findings) -> Json:
    request = found.request
    by_class = by_degree = None
    if found.margins is not None:
        by_class = _mean_risk(found, found.label).nlargest(MOST_BARS, "mean")
        by_class.index = [short_name(request.class_names[label]) for label in by_class.index]
    if request.model.row_kind == "node":
        degree = degrees(request.graph)[request.rows]
        by_degree = _mean_risk(
            found, np.where(degree > 0, 2 ** np.ceil(np.log2(degree.clip(min=1))), 0).astype(int)
        )
        by_degree.index = [f"{top // 2 + 1} to {top}" if top > 2 else str(top) for top in by_degree.index]
    return {
        "radii": _radius_curves(found),
        "classes": _bars(by_class),
        "degrees": _bars(by_degree),
        "features": _features(found),
    }


def _mean_risk(found: Findings, groups: np.ndarray) -> pd.DataFrame:
    return pd.Series(found.risk).groupby(groups).agg(["mean", "count"]).dropna()


def _bars(table: pd.DataFrame | None) -> list[list[Any]] | None:
    return (
        None
        if table is None or table.empty
        else [[name, number(mean), int(size)] for name, mean, size in table.itertuples()]
    )


def _features(found: Findings) -> list[list[Any]] | None:
    if not found.feature_shares.any():
        return None
    shares = found.feature_shares / found.feature_shares.sum()
    top = zip(*largest(np.arange(len(shares)), shares), strict=True)
    return [[short_name(found.request.feature_names[feature]), number(share)] for feature, share in top]


def _radius_curves(found: Findings) -> Json | None:
    """Both curves are over the same nodes, so that the attack's lies above a proof's."""
    truth = found.request.truth
    scored = truth.max() >= 0
    order = found.random_order("Proofs", "The attack")
    order = order[truth[order] >= 0] if scored else order
    both = {"certified": found.radius, "attack": found.attack}
    samples = {name: _finished_start(order, values) for name, values in both.items()}
    samples = {
        name: sample
        for name, sample in samples.items()
        if len(sample) >= np.clip(len(order), 1, LEAST_SAMPLE)
    }
    if not samples:
        return None
    sample = min(samples.values(), key=len)
    right = (found.label == truth)[sample] if scored else True
    radii = {name: np.where(right, both[name][sample], 0) for name in samples}
    finite = np.concatenate([values[np.isfinite(values)] for values in radii.values()])
    end = 1.1 * np.quantile(finite, 0.99) if finite.any() else 1
    sizes = np.linspace(0, end or finite.max(), 201)
    if counted := found.request.norm == 0:
        sizes = np.unique(np.ceil(sizes))
    curves = {}
    for name, values in radii.items():
        # A count of entries is certified inclusively, but an attack with so many succeeds.
        ends = sizes.clip(min=1) - 0.5 if counted and name == "certified" else sizes
        curves[name] = (
            (1 - np.searchsorted(np.sort(values), ends, side="right") / len(values)).round(4).tolist()
        )
    return {
        "sizes": sizes.tolist(),
        "curves": curves,
        "scored": bool(scored),
        "nodes": len(sample),
        "of": int(np.sum(truth >= 0)) if scored else len(truth),
    }
