"""GIN's cross-validation beside the published figures."""

from typing import Any

import numpy as np
import pandas as pd

from uamp.io.artifacts import Record
from uamp.models.graph_level.fitting import CrossValidation

# GIN-0's mean and standard deviation over ten folds, from Xu et al. (2019).
PUBLISHED = {
    "proteins": (0.762, 0.028),
    "imdb-binary": (0.751, 0.051),
    "imdb-multi": (0.523, 0.028),
    "collab": (0.802, 0.019),
}


def accuracy_row(record: Record, result: CrossValidation) -> dict[str, Any]:
    return _case(record) | {
        "accuracy": result.accuracies.mean(),
        "std": result.accuracies.std(),
        "median_epoch": np.median(result.epochs),
    }


def curve_rows(record: Record, result: CrossValidation) -> pd.DataFrame:
    curve = result.test_curves.mean(axis=0)
    return pd.DataFrame(_case(record) | {"epoch": np.arange(len(curve)) + 1, "accuracy": curve})


def _case(record: Record) -> dict[str, Any]:
    mean, std = PUBLISHED.get(record["dataset"], (np.nan, np.nan))
    return {
        "dataset": record["dataset"],
        "protocol": record["protocol"],
        "published": mean,
        "published_std": std,
    }
