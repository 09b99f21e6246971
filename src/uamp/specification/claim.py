"""What is claimed about each output row: that some linear conditions on it all stay positive."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, final

import numpy as np
from jaxtyping import Float, Int

from uamp._util.checks import check_no_overflow

PerMargin = Float[np.ndarray, "targets conditions"]
Conditions = Int[np.ndarray, "#targets chosen"]

ROUNDING = 1e-12  # Of a row's largest output. A smaller margin may be an artefact of the order of a sum.
UNDERFLOW = 1e-60  # It covers gradients so small that their squares round to zero.


@dataclass(frozen=True, eq=False)
class Claim(ABC):
    """A condition's margin is its row of coefficients times the outputs, plus its offset."""

    outputs: Float[np.ndarray, "targets outputs"]
    """Without noise or attack."""
    precision: float = ROUNDING

    def __post_init__(self) -> None:
        check_no_overflow("the logits", self.outputs)

    def __getitem__(self, targets: np.ndarray) -> Self:
        return replace(self, outputs=self.outputs[targets])

    @abstractmethod
    def rows(self, conditions: Conditions) -> Float[np.ndarray, "targets chosen outputs"]:
        """The coefficients of some of each target's conditions."""

    @abstractmethod
    def at(self, outputs: Float[np.ndarray, "targets points outputs"]) -> np.ndarray:
        """All margins, offsets included, at other outputs: (targets, points, conditions)."""

    @property
    def values(self) -> PerMargin:
        return self.at(self.outputs[:, None])[:, 0]

    @property
    def specification(self) -> Float[np.ndarray, "targets conditions outputs"]:
        return self.rows(np.arange(self.values.shape[1])[None])

    @property
    def rounding(self) -> Float[np.ndarray, "targets 1"]:
        """A margin below this does not count as positive."""
        return self.precision * np.abs(self.outputs).max(axis=1, keepdims=True) + UNDERFLOW


@final
@dataclass(frozen=True, eq=False)
class Margins(Claim):
    """The noiseless label leads each other class. The rows are `e_label - e_other`, with no offset."""

    @cached_property
    def label(self) -> Int[np.ndarray, " targets"]:
        return self.outputs.argmax(axis=1)

    @cached_property
    def other_classes(self) -> Int[np.ndarray, "targets conditions"]:
        classes = self.outputs.shape[1]
        return (self.label[:, None] + np.arange(1, classes)) % classes

    @property
    def runner_up(self) -> Int[np.ndarray, " targets"]:
        return np.take_along_axis(self.other_classes, self.values.argmin(axis=1)[:, None], axis=1)[:, 0]

    def rows(self, conditions: Conditions) -> Float[np.ndarray, "targets chosen outputs"]:
        classes = np.arange(self.outputs.shape[1])
        others = np.take_along_axis(self.other_classes, conditions, 1)
        return (classes == self.label[:, None, None]).astype(float) - (classes == others[..., None])

    def at(self, outputs: Float[np.ndarray, "targets points outputs"]) -> np.ndarray:
        own = np.take_along_axis(outputs, self.label[:, None, None], axis=2)
        return own - np.take_along_axis(outputs, self.other_classes[:, None], axis=2)
