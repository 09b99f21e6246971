"""Theorem 1 as the paper's tables evaluate it, and how far sampling moves their entries."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from scipy import special

from uamp._util.clopper_pearson import clopper_pearson_lower
from uamp.certificates.lipschitz.theorem1 import Constants, certified_radius
from uamp.models.architectures.layers import Network
from uamp.moments.margins import MarginMoments

PUBLISHED_SLOPES = {"gelu": 1.1}  # Below the true 1.129.
# The paper's sample size for every method, because it samples the input moments too.
PUBLISHED_DRAWS = 10_000
REDRAWS = 20

Radii = Float[np.ndarray, " nodes"]


def published_lipschitz(model: Network, lipschitz: float) -> float:
    """The model's constant `lipschitz`, with the paper's steepest slopes in place of the true ones."""
    activations = [layer.activation for layer in model.layers if layer.activation]
    return lipschitz * math.prod(PUBLISHED_SLOPES.get(f.name, f.lipschitz) / f.lipschitz for f in activations)


def radius_summary(radii: Radii) -> dict[str, float]:
    """The share of positive radii and their mean, both 0 where there is none."""
    positive = radii[radii > 0]
    return {"certified": len(positive) / max(len(radii), 1), "radius": positive.sum() / max(len(positive), 1)}


def theorem1_errors(
    margins: MarginMoments, lipschitz: Constants, delta: float, nodes: Bool[np.ndarray, " nodes"]
) -> dict[str, float]:
    """The standard errors of `radius_summary` if each node's moments came from Gaussian draws."""
    rng = np.random.default_rng(0)

    def redrawn() -> MarginMoments:
        shift, stretch = rng.normal(size=(2, len(margins.mean), 1)) / np.sqrt(PUBLISHED_DRAWS)
        mean = margins.mean + np.sqrt(margins.variance) * shift
        return replace(margins, mean=mean, variance=margins.variance * (1 + np.sqrt(2) * stretch))

    return _standard_errors(certified_radius(redrawn(), lipschitz, delta)[nodes] for _ in range(REDRAWS))


def smoothing_errors(radii: Radii, settings: Mapping[str, Any]) -> dict[str, float]:
    """The standard errors for smoothing, by redrawing each node's votes at the share its radius implies."""
    rng, (sigma, draws, delta) = (
        np.random.default_rng(0),
        (settings[name] for name in ("sigma", "draws", "delta")),
    )
    votes = (rng.binomial(draws, special.ndtr(radii / sigma)) for _ in range(REDRAWS))
    lower = (clopper_pearson_lower(each, draws, delta) for each in votes)
    return _standard_errors(sigma * special.ndtri(each.clip(min=0.5)) for each in lower)


def _standard_errors(redrawn: Iterable[Radii]) -> dict[str, float]:
    summaries = [radius_summary(radii[np.isfinite(radii)]) for radii in redrawn]
    return {name: float(np.std([each[name] for each in summaries], ddof=1)) for name in summaries[0]}
