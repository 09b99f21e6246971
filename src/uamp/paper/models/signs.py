"""The signs of the singular vectors, which an SVD leaves open and on which training depends."""

from dataclasses import replace

import numpy as np

from uamp.graphs.dataset import Dataset


def with_signs(data: Dataset, signs: str) -> Dataset:
    """`signs` is text such as `+-+--`, with a character for each leading feature."""
    flipped = [column for column, sign in enumerate(signs) if sign == "-"]
    factors = np.where(np.isin(np.arange(data.features.shape[1]), flipped), -1, 1)
    return replace(data, features=data.features * factors) if flipped else data
