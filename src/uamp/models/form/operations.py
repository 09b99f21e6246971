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
        """Its channels, or None if they are those of its input."""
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
    factor: Float[Any, "rows channels"]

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
