"""What identifies one of the paper's models: its size, its seed, its protocol and its features' signs."""

from dataclasses import replace
from typing import Final, Literal, NamedTuple

import numpy as np

from uamp.graphs.dataset import Dataset


class GCNSize(NamedTuple):
    dataset: str
    layers: int
    """The number of hidden layers. There is one convolution more."""
    hidden: int
    activation: str

    def widths(self, data: Dataset) -> list[int]:
        return [data.features.shape[1], *[self.hidden] * self.layers, data.num_classes]

    def columns(self) -> dict[str, str | int]:
        return {"dataset": self.dataset, "model": "gcn"} | self._asdict()


PAPER: Final = "paper"

Seed = int | Literal["paper"]


def parse_seed(text: str) -> Seed:
    return PAPER if text == PAPER else int(text)


DESCRIBED = "as described"
EDGELESS = "no edges (our inference)"
"""The published SGCs of real graphs behave as if trained without edges, though the paper keeps them."""


def with_signs(data: Dataset, signs: str) -> Dataset:
    """`signs` is text such as `+-+--`, with a character for each leading feature."""
    flipped = [column for column, sign in enumerate(signs) if sign == "-"]
    factors = np.where(np.isin(np.arange(data.features.shape[1]), flipped), -1, 1)
    return replace(data, features=data.features * factors) if flipped else data
