"""`uamp.impute`."""

import numpy as np
from numpy.typing import ArrayLike

from uamp._util.checks import finite_array
from uamp.errors import UampError
from uamp.noise.kinds import IndependentNoise, Values


def impute(features: ArrayLike) -> tuple[Values, IndependentNoise]:
    """The features with each NaN filled by its column's mean, and the noise of not knowing those entries.

    The noise is Gaussian, with the column's standard deviation on just the filled entries. It ignores the
    other columns and the neighbours. A column with a NaN needs at least two values.
    """
    values = finite_array(features, "features", allow_nan=True)
    if values.ndim != 2:
        raise UampError(f"features must have the shape (nodes, features), not {values.shape}")
    missing = np.isnan(values)
    known = (~missing).sum(axis=0)
    if len(sparse_columns := np.flatnonzero(missing.any(axis=0) & (known < 2))):
        column = sparse_columns[0]
        has = "only one value" if known[column] else "no values"
        raise UampError(
            f"column {column} of the features, counted from 0, has {has}, "
            "so nothing says what the others may be: leave it out"
        )
    filled = np.where(missing, np.nanmean(values, axis=0), values)
    spread = np.sqrt(np.square(filled - filled.mean(axis=0)).sum(axis=0) / (known - 1).clip(min=1))
    return filled, IndependentNoise(missing * spread)
