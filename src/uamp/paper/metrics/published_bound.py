"""Theorem 6 as the paper's tables evaluate it, beside the corrected evaluation."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from uamp.generalization.inductive.covering import covering_exponent, log_covering_number
from uamp.generalization.inductive.gap import Evidence
from uamp.generalization.inductive.losses import largest_w1, output_lipschitz
from uamp.generalization.inductive.theorem6 import Theorem6
from uamp.models.architectures.gcn import SGC
from uamp.paper.metrics.pair_distances import correlations, largest_ratio

PUBLISHED_EPS = 0.99
SAMPLED = ["lhs", "rhs", "C", "M", "spearman", "pearson"]

Row = dict[str, Any]
Distances = Mapping[str, np.ndarray]


def variant_rows(
    model: SGC, evidence: Evidence, distances: Distances, *, eps: float, delta: float, chi: int | None = None
) -> list[Row]:
    """The published and the corrected row. In the former, `chi` replaces the number of training nodes."""
    gap = evidence.gap(eps, delta)
    ratios = {
        name: largest_ratio(distances[name], distances["output"]) for name in ("published", "corrected")
    }
    if "steepest" in distances:
        ratios["published"] = float(distances["steepest"][0])
    size = chi or gap.theorem6.sample_size
    published = replace(
        gap.theorem6,
        lipschitz=ratios["published"],
        diameter=max(largest_w1(losses, losses) for losses in evidence.graph_losses),
        cells=_published_cells(model, evidence, size),
        eps=PUBLISHED_EPS,
        colours=size,
        sample_size=size,
    )
    sides = {
        "published": (largest_w1(evidence.training_losses, evidence.test_losses), published),
        "corrected": (gap.distance, gap.theorem6),
    }
    return [
        {
            "variant": variant,
            "lhs": left,
            **_right_side(theorem),
            **correlations(distances[variant], distances["output"]),
            "risk_gap": gap.risk_gap,
            "largest_ratio": ratios[variant],
            "C_L": output_lipschitz(model),
            "pairs": len(distances["output"]),
        }
        for variant, (left, theorem) in sides.items()
    ]


def redrawn_distances(distances: Distances, rng: np.random.Generator) -> Iterator[Distances]:
    """Each further estimate of the steepest ratio, with a bootstrap sample of the pairs."""
    for repeat in range(1, len(distances["steepest"])):
        rows = rng.integers(len(distances["output"]), size=len(distances["output"]))
        resampled = {name: distances[name][rows] for name in ("published", "corrected", "output")}
        yield resampled | {"steepest": distances["steepest"][repeat:]}


def with_standard_errors(rows: list[Row], redrawn: Iterable[list[Row]]) -> list[Row]:
    """`X_se` is the standard deviation of X over `rows` and their `redrawn` copies."""
    return [
        each[0] | {f"{name}_se": float(np.std([row[name] for row in each], ddof=1)) for name in SAMPLED}
        for each in zip(rows, *redrawn, strict=True)
    ]


def covering_curve(model: SGC, evidence: Evidence, theorem: Theorem6, radii: Iterable[float]) -> list[Row]:
    """For each eps, the corrected bound with the empirical K, and with Theorem 5's."""
    features, classes = model.layers[0].weight.shape
    rows: list[Row] = []
    for eps in radii:
        empirical = replace(theorem, eps=eps, cells=evidence.cover.size(eps))
        log_cells = log_covering_number(eps, features=features, classes=classes)
        rows.append(
            {
                **_right_side(empirical),
                "log_K_theorem4": log_covering_number(eps, features=features),
                "log_K_theorem5": log_cells,
                "log_rhs_theorem5": empirical.log_bound_with(log_cells),
            }
        )
    return rows


def _published_cells(model: SGC, evidence: Evidence, chi: int) -> float:
    """What the published K equals on synthetic and on real data. Neither is a covering number."""
    features, classes = model.layers[0].weight.shape
    if len(evidence.graph_losses) == 1:
        return classes * chi / 2
    return classes * math.exp(covering_exponent(PUBLISHED_EPS, features))


def _right_side(theorem: Theorem6) -> Row:
    return {
        "rhs": theorem.bound,
        "C": theorem.lipschitz,
        "M": theorem.diameter,
        "K": theorem.cells,
        "chi": theorem.colours,
        "sample_size": theorem.sample_size,
        "eps": theorem.eps,
        "delta": theorem.delta,
    }
