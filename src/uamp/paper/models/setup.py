"""What identifies one of the paper's models: its size, its seed, its protocol and its features' signs."""

from dataclasses import replace
from typing import Final, Literal, NamedTuple

import numpy as np
from jaxtyping import Int

from uamp.graphs.dataset import Dataset
from uamp.models.architectures.layers import Network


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
SIGN_CHANGED = "sign changed (our inference)"
"""Squirrel's published analyses behave as if a feature had changed its sign after training."""
PROTOCOLS = [DESCRIBED, EDGELESS, SIGN_CHANGED]
"""The last one that was run for a model is compared with the paper."""


def with_signs(data: Dataset, signs: str) -> Dataset:
    """`signs` is text such as `+-+--`, with a character for each leading feature."""
    factors = _factors(signs, data.features.shape[1])
    return replace(data, features=data.features * factors) if "-" in signs else data


def after_sign_change(model: Network, signs: str) -> Network:
    """It does to the features what `model` does to them `with_signs`. Symmetric noise needs no change."""
    first, *others = model.layers
    weight = _factors(signs, model.num_features)[:, None] * first.weight
    return replace(model, layers=(replace(first, weight=weight), *others))


def _factors(signs: str, features: int) -> Int[np.ndarray, " features"]:
    return np.array([-1 if sign == "-" else 1 for sign in signs.ljust(features)[:features]])
