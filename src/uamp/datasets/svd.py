"""Reduction of the features to their leading principal components."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy.sparse.linalg import svds

from uamp.errors import UampError
from uamp.graphs.dataset import Dataset


def with_reduced_features(data: Dataset, components: int | None) -> Dataset:
    """Reduce the features to `components` columns, unless they have no more than that already."""
    if components is None or data.features.shape[1] <= components:
        return data
    return replace(data, features=reduce_features(data.features, components), feature_names=None)


def reduce_features(
    features: Float[np.ndarray, "nodes features"], components: int
) -> Float[np.ndarray, "nodes components"]:
    """Centre the columns and project on the top right singular vectors, without whitening."""
    if not 0 < components < min(features.shape):
        raise UampError(
            f"features of shape {features.shape} reduce to 1 to {min(features.shape) - 1} components, "
            f"not {components}"
        )
    centred = features - features.mean(axis=0, dtype=np.float64)
    _, values, directions = svds(centred, k=components, rng=0)
    directions = directions[np.argsort(-values)]
    # A singular vector's sign is arbitrary. Making its largest entry positive lets runs agree.
    largest = directions[np.arange(components), np.abs(directions).argmax(axis=1)]
    return centred @ (directions.T * np.sign(largest))
