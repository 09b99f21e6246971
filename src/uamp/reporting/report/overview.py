"""The numbers at the top of a report, and in its charts."""

from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from uamp.certificates.certificate import share_beyond
from uamp.certificates.sampled import Sampled
from uamp.graphs.graph import Graph
from uamp.noise.edges import EdgeNoise
from uamp.reporting.flips import is_undecided
from uamp.reporting.report.explanations import largest
from uamp.reporting.report.findings import Findings
from uamp.reporting.report.radii import Radii
from uamp.reporting.report.stages import PerRow, Positions, Stage

LEAST_SAMPLE = 30  # Fewer nodes than this would draw a curve that misleads.
MOST_BARS = 20
LEAST_RISK = 1e-4  # Bars for smaller probabilities alone would show a danger where there is none.
LONGEST_NAME = 80

Json = dict[str, Any]


def number(value: float, rounding: str = ROUND_HALF_EVEN, digits: int = 3) -> float | str | None:
    """For JSON, which has neither NaN nor infinity."""
    if not np.isfinite(value):
        return None if np.isnan(value) else "-Infinity" if value < 0 else "Infinity"
    return float(Context(digits, rounding).create_decimal(float(value)))


def short_name(name: object) -> str:
    """A long one loses its middle, since names often differ only at the end."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    half = LONGEST_NAME // 2
    return text if len(text) <= LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def degrees(graph: Graph) -> np.ndarray:
    """The number of other nodes that send to each node."""
    adjacency = graph.listed_adjacency()
    return np.diff(adjacency.indptr) - (adjacency.diagonal() != 0)


def headline(found: Findings) -> Json:
    request, radii, explained = found.request, found.radii, found.explanations.each.values()
    stage = Stage.SAMPLED if isinstance(radii.method, Sampled) else Stage.PROOFS
    # The nodes that were chosen for being fragile would bias a median.
    certified, attacks = (
        values[_finished_start(found.random_order(own), values)]
        for own, values in ((stage, radii.certified), (Stage.ATTACK, radii.attack))
    )
    claimed = int(request.has_claim.sum())
    return {
        "rows": len(request.rows),
        "claimed": claimed,
        **_risks(found),
        "labelled": np.sum(request.truth >= 0),
        "right": np.sum(request.label == request.truth),
        "tried": _done(radii.certified),
        "certified": np.sum(radii.certified > 0),
        "sampled": len(certified),
        "certified_in_sample": np.sum(certified > 0),
        "median_radius": _median(certified, claimed, "lower"),
        **_votes(radii),
        "attacked": _done(radii.attack),
        "attack_sample": len(attacks),
        "median_attack": _median(attacks, claimed, "higher"),
        "edges": _deletions(found),
        "ranged": _done(found.ranges[:, 0, 0]) if request.model.regression else 0,
        "ranges_proved": np.isfinite(found.ranges[..., :2]).any(),
        "explained": len(explained),
        "far_off": sum(each.by_feature is None for each in explained),
        "mean_set": np.mean([each.sum() for each in found.calibrated.values()])
        if found.calibrated and request.kind == "labels"
        else None,
    }


def _done(values: PerRow) -> int:
    return int(np.sum(~np.isnan(values)))


def _finished_start(order: Positions, values: PerRow) -> Positions:
    """If the order is random, this is a random sample, whichever other positions were done."""
    return order[: np.append(np.isnan(values[order]), True).argmax()]


def _risks(found: Findings) -> Json:
    request, fragility, first = found.request, found.fragility, found.fragility.order[0]
    risk, (low, high), margins = fragility.risk, fragility.interval, fragility.margins
    draws = np.zeros(1) if margins is None else margins["flip_draws"].to_numpy()
    return {
        "at_risk": np.sum(risk > request.delta),
        "expected": np.nansum(risk),
        "unsure": is_undecided(low, high, request.delta).sum(),
        "uncounted": np.isnan(risk).sum(),
        "least_draws": draws[draws > 0].min(initial=draws.max()),
        "most_draws": draws.max(),
        "median_risk": np.median(risk),
        "largest_risk": risk[first],
        "largest_high": number(np.nan_to_num(high).max(), ROUND_CEILING, 2),
        "riskiest": request.name_of_row(int(request.rows[first])),
        "its_output": request.class_names[fragility.specification[first].argmax()],
        "broken": np.sum(~request.claim.holds) if request.kind == "limits" else 0,
    }


def _votes(radii: Radii) -> Json:
    most = radii.largest_vote
    return {
        "voted": _done(radii.vote),
        "certified_votes": np.sum(radii.vote > 0),
        "largest_vote": most and number(most, ROUND_FLOOR),
        "unanimous": np.isclose(radii.vote, most, rtol=1e-9, atol=0).sum() if most else 0,
    }


def _deletions(found: Findings) -> Json:
    radii = found.radii
    sample = _finished_start(found.random_order(Stage.EDGES), radii.deletions).tolist()
    needed = [len(radii.breaking[position]) for position in sample if position in radii.breaking]
    return {
        "tried": _done(radii.deletions),
        "sample": len(sample) * (len(sample) >= min(LEAST_SAMPLE, len(found.shuffled))),
        "survive": np.sum(radii.deletions[sample] == found.request.deletions),
        "broken": np.count_nonzero(needed),
        "by_one": needed.count(1),
    }


def _median(sample: Float[np.ndarray, " sample"], rows: int, method: Any) -> float | str | None:
    if len(sample) < np.clip(rows, 1, LEAST_SAMPLE):
        return None
    return number(
        np.quantile(sample, 0.5, method=method), ROUND_FLOOR if method == "lower" else ROUND_CEILING
    )


def charts(found: Findings) -> Json:
    request, radii = found.request, found.radii
    by_class = by_degree = None
    if request.kind == "labels":
        by_class = _mean_risk(found, request.label).nlargest(MOST_BARS, "mean")
        by_class.index = [short_name(request.class_names[label]) for label in by_class.index]
    if request.model.row_kind == "node":
        degree = degrees(request.graph)[request.rows]
        by_degree = _mean_risk(
            found, np.where(degree > 0, 2 ** np.ceil(np.log2(degree.clip(min=1))), 0).astype(int)
        )
        by_degree.index = [f"{top // 2 + 1} to {top}" if top > 2 else str(top) for top in by_degree.index]
    least = 0 if request.kind == "values" else LEAST_RISK
    curves, votes = {"certified": radii.certified, "attack": radii.attack}, {"vote": radii.vote}
    if radii.vote_norm == request.attacker.norm and not isinstance(request.noise, EdgeNoise):
        curves, votes = votes | curves, {}
    return {
        "radii": _radius_curves(found, curves, request.attacker.norm),
        "votes": _radius_curves(found, votes, radii.vote_norm),
        "classes": _bars(by_class, least),
        "degrees": _bars(by_degree, least),
        "features": _features(found),
        "sensors": [[short_name(name), number(share)] for name, share in found.explanations.sensors()],
    }


def _mean_risk(found: Findings, groups: np.ndarray) -> pd.DataFrame:
    risk = pd.Series(found.fragility.risk).where(found.request.has_claim | (found.request.kind == "values"))
    return risk.groupby(groups).agg(["mean", "count"]).dropna()


def _bars(table: pd.DataFrame | None, least: float) -> list[list[Any]] | None:
    return (
        None
        if table is None or not (table["mean"] > least).any()
        else [[name, number(mean), int(size)] for name, mean, size in table.itertuples()]
    )


def _features(found: Findings) -> list[list[Any]] | None:
    if not (total := found.explanations.feature_shares).any():
        return None
    shares = total / total.sum()
    top = zip(*largest(np.arange(len(shares)), shares), strict=True)
    return [[short_name(found.request.feature_names[feature]), number(share)] for feature, share in top]


def _radius_curves(found: Findings, every: dict[str, PerRow], norm: float) -> Json | None:
    """All curves are over the same nodes, so that the attack's lies above a proof's."""
    truth = found.request.truth
    scored = truth.max() >= 0
    order = found.random_order(Stage.PROOFS, Stage.SAMPLED, Stage.ATTACK)
    order = order[truth[order] >= 0] if scored else order
    samples = {name: _finished_start(order, values) for name, values in every.items()}
    samples = {
        name: sample
        for name, sample in samples.items()
        if len(sample) >= np.clip(len(order), 1, LEAST_SAMPLE)
    }
    if not samples:
        return None
    sample = min(samples.values(), key=len)
    right = (found.request.label == truth)[sample] if scored else True
    radii = {name: np.where(right, every[name][sample], 0) for name in samples}
    finite = np.concatenate([values[np.isfinite(values)] for values in radii.values()])
    end = 1.1 * np.quantile(finite, 0.99) if finite.any() else 1
    sizes = np.linspace(0, end or finite.max(), 201)
    if counted := norm == 0:
        sizes = np.unique(np.ceil(sizes))
    curves = {}
    for name, values in radii.items():
        # A count of entries is certified inclusively, but an attack with so many succeeds.
        curves[name] = share_beyond(values, sizes, counted=counted and name != "attack").round(4).tolist()
    return {
        "sizes": sizes.tolist(),
        "curves": curves,
        "counted": bool(counted),
        "scored": bool(scored),
        "nodes": len(sample),
        "of": int(np.sum(truth >= 0)) if scored else len(found.shuffled),
    }
