"""The lead of each node's noiseless label over each other class."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from uamp._util.checks import check_no_overflow

PerMargin = Float[np.ndarray, "targets others"]

ROUNDING = 1e-12  # Of a node's largest logit. A smaller lead may be an artefact of the order of a sum.
UNDERFLOW = 1e-60  # It covers gradients so small that their squares round to zero.


@dataclass(frozen=True, eq=False)
class Margins:
    logits: Float[np.ndarray, "targets classes"]
    precision: float = ROUNDING

    def __post_init__(self) -> None:
        check_no_overflow("the logits", self.logits)

    def __getitem__(self, targets: np.ndarray) -> Self:
        return replace(self, logits=self.logits[targets])

    @property
    def label(self) -> Int[np.ndarray, " targets"]:
        return self.logits.argmax(axis=1)

    @property
    def other_classes(self) -> Int[np.ndarray, "targets others"]:
        classes = self.logits.shape[1]
        return (self.label[:, None] + np.arange(1, classes)) % classes

    @property
    def runner_up(self) -> Int[np.ndarray, " targets"]:
        return np.take_along_axis(self.other_classes, self.values.argmin(axis=1)[:, None], axis=1)[:, 0]

    @property
    def specification(self) -> Float[np.ndarray, "targets others classes"]:
        """The rows `e_label - e_other`. Their products with the logits are the margins."""
        classes = np.arange(self.logits.shape[1])
        return (classes == self.label[:, None, None]).astype(float) - (
            classes == self.other_classes[..., None]
        )

    @property
    def values(self) -> PerMargin:
        others = np.take_along_axis(self.logits, self.other_classes, axis=1)
        return self.logits.max(axis=1, keepdims=True) - others

    @property
    def rounding(self) -> Float[np.ndarray, "targets 1"]:
        """A margin below this does not count as a lead."""
        return self.precision * np.abs(self.logits).max(axis=1, keepdims=True) + UNDERFLOW
