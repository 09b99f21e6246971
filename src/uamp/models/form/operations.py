"""The operations that every model is made of. Each acts on matrices of rows and channels.

The rows are nodes, edges or whole graphs. An operation is only data: an analysis gives it meaning, by the
method that its `rule` names.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, ClassVar, final

from jaxtyping import Float

from uamp.activations.base import Activation


class Operation:
    """One step of a model. It also stands for the value that it computes, so a form holds it once."""

    rule: ClassVar[str] = ""


INPUT = Operation()
"""Stands for the features."""


@final
@dataclass(frozen=True, eq=False)
class Aggregate(Operation):
    """`operator @ x`: a sparse operator on the rows, such as one hop over the edges."""

    rule = "aggregate"
    operator: Any
    """A `csr_array`, or a stand-in that multiplies with `@`."""


@final
@dataclass(frozen=True, eq=False)
class LinearMap(Operation):
    """`x @ weight`: a matrix on the channels."""

    rule = "linear_map"
    weight: Float[Any, "inputs outputs"]


@final
@dataclass(frozen=True, eq=False)
class Bias(Operation):
    """`x + constant`. The constant may differ by row."""

    rule = "bias"
    constant: Float[Any, "*rows channels"]


@final
@dataclass(frozen=True, eq=False)
class Sum(Operation):
    """Two or more values of one shape, added up."""

    rule = "sum"


@final
@dataclass(frozen=True, eq=False)
class Concatenate(Operation):
    """The channels of two or more values, side by side."""

    rule = "concatenate"
    widths: tuple[int, ...]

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
