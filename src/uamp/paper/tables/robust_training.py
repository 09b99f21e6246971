"""Certified accuracy for each way of training, by each method."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from uamp.certificates.certificate import share_beyond
from uamp.io.artifacts import load_arrays, load_record

RADII = (0.25, 0.5, 1.0, 2.0)


class Curve(NamedTuple):
    recipe: str
    method: str
    sigma: float | None
    """None for a proof."""
    correct: Bool[np.ndarray, " nodes"]
    radius: Float[np.ndarray, " nodes"]

    def certified_accuracy(self, radii: ArrayLike) -> Float[np.ndarray, " radii"]:
        return share_beyond(np.where(self.correct, self.radius, 0), radii)


def load_curves(files: Iterable[Path]) -> list[Curve]:
    curves = []
    for file in files:
        record, arrays = load_record(file), load_arrays(file)
        for method, label, radius in zip(arrays["methods"], arrays["label"], arrays["radius"], strict=True):
            sigma = record["sigmas"].get(method)
            curves.append(Curve(record["recipe"], str(method), sigma, label == arrays["true_label"], radius))
    return curves


def robust_training_table(curves: Iterable[Curve]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "training": curve.recipe,
            "method": curve.method,
            "sigma": curve.sigma,
            "test_nodes": len(curve.correct),
            "clean_accuracy": curve.correct.mean(),
            "mean_radius": np.where(curve.correct, curve.radius, 0).mean(),
        }
        | {
            f"certified_at_{r:g}": share
            for r, share in zip(RADII, curve.certified_accuracy(RADII), strict=True)
        }
        for curve in curves
    )
