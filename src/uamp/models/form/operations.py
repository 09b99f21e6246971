"""The operations that every model is made of. Each acts on matrices of rows and channels.

The rows are nodes, edges or whole graphs. An operation declares what the analyses may assume of it. Each
analysis gives it meaning, by the method that its `rule` names.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, ClassVar, final

import numpy as np
from jaxtyping import Float, Int

from uamp.activations.base import Activation
from uamp.models.form.groups import Groups


class Operation:
    """One step of a model. It also stands for the value that it computes, so a form holds it once."""

    rule: ClassVar[str] = ""
    is_linear: ClassVar[bool] = False
    """In all its inputs together, but for a constant."""
    mixes_rows: ClassVar[bool] = False
    """Otherwise each row of its value comes from the same row of its inputs."""
    joins: ClassVar[bool] = False
    """It takes two or more inputs."""

    def on_rows(self, rows: Int[np.ndarray, " rows"]) -> "Operation":
        """The same for these rows only, if it does not mix them. Itself if it treats all rows alike."""
        return self

    @property
    def rows(self) -> int | None:
        """How many it has its own numbers for, or None if it treats all rows alike."""
        return None

    @property
    def width(self) -> int | None:
        """Its channels, or None if they are those of its last input."""
        return None


INPUT = Operation()
"""Stands for the features."""


@final
@dataclass(frozen=True, eq=False)
class Aggregate(Operation):
    """`operator @ x`: a sparse operator on the rows, such as one hop over the edges."""

    rule, is_linear, mixes_rows = "aggregate", True, True
    operator: Any
    """A `csr_array`, or a stand-in that multiplies with `@`."""


@final
@dataclass(frozen=True, eq=False)
class LinearMap(Operation):
    """`x @ weight`: a matrix on the channels."""

    rule, is_linear = "linear_map", True
    weight: Float[Any, "inputs outputs"]

    @property
    def width(self) -> int:
        return self.weight.shape[1]


@final
@dataclass(frozen=True, eq=False)
class Bias(Operation):
    """`x + constant`. The constant may differ by row."""

    rule, is_linear = "bias", True
    constant: Float[Any, "*rows channels"]

    @property
    def rows(self) -> int | None:
        return len(self.constant) if self.constant.ndim == 2 else None

    def on_rows(self, rows: Int[np.ndarray, " rows"]) -> "Bias":
        return Bias(self.constant[rows]) if self.rows else self


@final
@dataclass(frozen=True, eq=False)
class Scale(Operation):
    """`x * factor`, with a factor for each entry."""

    rule, is_linear = "scale", True
    factor: Float[Any, "rows *batch channels"]

    @property
    def rows(self) -> int:
        return len(self.factor)

    def on_rows(self, rows: Int[np.ndarray, " rows"]) -> "Scale":
        return Scale(self.factor[rows])


@final
@dataclass(frozen=True, eq=False)
class Sum(Operation):
    """Two or more values of one shape, added up."""

    rule, is_linear, joins = "sum", True, True


@final
@dataclass(frozen=True, eq=False)
class Concatenate(Operation):
    """The channels of two or more values, side by side."""

    rule, is_linear, joins = "concatenate", True, True
    widths: tuple[int, ...]

    @property
    def width(self) -> int:
        return sum(self.widths)

    @property
    def channels(self) -> list[slice]:
        """Where each input lies in the result."""
        return [slice(*ends) for ends in pairwise(accumulate(self.widths, initial=0))]


@final
@dataclass(frozen=True, eq=False)
class Entrywise(Operation):
    """An activation of each entry."""

    rule = "entrywise"
    activation: Activation


@final
@dataclass(frozen=True, eq=False)
class Product(Operation):
    """Two values of one shape, multiplied entry by entry."""

    rule, joins = "product", True


@final
@dataclass(frozen=True, eq=False)
class Normalise(Operation):
    """Each row over its length, as in LayerNorm and RMSNorm. Centring and scaling are weights around it."""

    rule = "normalise"
    epsilon: float = 0.0
    offset: float = 0.0
    floor: float = 0.0

    def divisor(self, squared_length: np.ndarray) -> np.ndarray:
        return np.maximum(np.sqrt(squared_length + self.epsilon) + self.offset, self.floor)


class OverGroups(Operation):
    """Each row of its value comes from a group of each input's rows. An empty group gives 0."""

    mixes_rows = True

    @property
    def grouping(self) -> tuple[Groups, ...]:
        """One for each input."""
        raise NotImplementedError

    def regrouped(self, *grouping: Groups) -> "OverGroups":
        raise NotImplementedError


@final
@dataclass(frozen=True, eq=False)
class Maximum(OverGroups):
    """The largest in each group and channel."""

    rule = "maximum"
    groups: Groups

    @property
    def grouping(self) -> tuple[Groups]:
        return (self.groups,)

    def regrouped(self, *grouping: Groups) -> "Maximum":
        return Maximum(*grouping)


@final
@dataclass(frozen=True, eq=False)
class Attention(OverGroups):
    """The mean of each group's values, weighted by the softmax of its scores.

    It reads the scores, with a channel for each head, and then the values, with a run of channels for each.
    An entry of the groups is an edge. Its score and its value may lie in different rows.
    """

    rule, joins = "attention", True
    scores: Groups
    values: Groups
    heads: int

    @property
    def grouping(self) -> tuple[Groups, Groups]:
        return self.scores, self.values

    def regrouped(self, *grouping: Groups) -> "Attention":
        scores, values = grouping
        return Attention(scores, values, self.heads)
