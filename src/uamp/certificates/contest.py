"""Each node's noiseless label against its rival classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from uamp.checks import check_no_overflow

PerRival = Float[np.ndarray, "targets rivals"]

ROUNDING = 1e-12  # Of a node's largest logit. A smaller lead may be an artefact of the order of a sum.
UNDERFLOW = 1e-60  # More than any gradient can do whose square rounds to zero.


@dataclass(frozen=True, eq=False)
class Contest:
    logits: Float[np.ndarray, "targets classes"]

    def __post_init__(self) -> None:
        check_no_overflow("the logits", self.logits)

    def __getitem__(self, targets: np.ndarray) -> Self:
        return type(self)(self.logits[targets])

    @property
    def label(self) -> Int[np.ndarray, " targets"]:
        return self.logits.argmax(axis=1)

    @property
    def rivals(self) -> Int[np.ndarray, "targets rivals"]:
        classes = self.logits.shape[1]
        return (self.label[:, None] + np.arange(1, classes)) % classes

    @property
    def directions(self) -> Float[np.ndarray, "targets rivals classes"]:
        """`e_label - e_rival`: its product with the logits is the label's margin over that rival."""
        classes = np.arange(self.logits.shape[1])
        return (classes == self.label[:, None, None]).astype(float) - (classes == self.rivals[..., None])

    @property
    def margin(self) -> PerRival:
        return self.logits.max(axis=1, keepdims=True) - np.take_along_axis(self.logits, self.rivals, axis=1)

    @property
    def rounding(self) -> Float[np.ndarray, "targets 1"]:
        return ROUNDING * np.abs(self.logits).max(axis=1, keepdims=True) + UNDERFLOW
