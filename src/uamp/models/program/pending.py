"""A tensor that no form can hold by itself, such as an exponential, on its way into an operation that can."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Int
from scipy import sparse

from uamp.models.form.operations import Operation
from uamp.models.form.symbolic import SymbolicMatrix
from uamp.models.program.traced import Operand, Shape, Traced, Untraceable, resized


@dataclass(frozen=True, eq=False)
class Pending:
    """Each entry is a function of one channel of `matrix`. The subclass says which function."""

    rules: ClassVar[Mapping[str, Callable[..., Any]]] = {}
    """For the operations that do more than reshape it or act on its rows."""
    limit: ClassVar[str] = ""
    """What it cannot be used for, in words."""
    matrix: SymbolicMatrix
    numbers: Int[np.ndarray, "..."]
    """Each entry's channel, in the tensor's shape with one row."""
    shape: Shape
    axis: int | None
    obstacle: str = field(default="", kw_only=True)
    """It names the first step, in case the last never comes."""

    @classmethod
    def of(cls, x: Traced, *fields: Any) -> Self:
        return cls(x.matrix, x.channel_numbers, x.shape, x.axis, *fields)

    def after(self, name: str, operands: dict[str, Any], rule: Callable[..., Any] | None) -> Any:
        """The result of an operation that reads it. `rule` is the one for a traced tensor."""
        if name in self.rules:
            return self.rules[name](**operands)
        others = [each for each in operands.values() if each is not self]
        if rule is None or name == "matrix" or _is_symbolic(others):
            raise Untraceable
        # The rule runs on a stand-in. Unless it adds an operation, it has only reshaped or mixed the rows.
        rows = 1 if self.axis is None else self.shape[self.axis]
        stand_in = Traced(SymbolicMatrix({}, Operation(), rows, self.numbers.size), self.shape, self.axis)
        result = rule(**{key: stand_in if each is self else each for key, each in operands.items()})
        if not isinstance(result, Traced):
            if name in ("size", "entries"):
                return result
            raise Untraceable
        if name == "expand":
            return self.broadcast(result.shape)
        if result.matrix.base is not stand_in.matrix.base:
            raise Untraceable
        operator = result.matrix.operator
        return self.reshaped(result) if operator is None else self.with_rows(operator, result)

    def reshaped(self, like: Traced) -> Self:
        numbers = self.numbers.reshape(like.channel_numbers.shape)
        return replace(self, numbers=numbers, shape=like.shape, axis=like.axis)

    def with_rows(self, operator: sparse.csr_array, like: Traced) -> Any:
        raise Untraceable

    def broadcast(self, shape: Shape) -> Self:
        """Along the channels only."""
        axis = None if self.axis is None else self.axis + len(shape) - len(self.shape)
        if self.axis is not None and shape[self.axis - len(self.shape)] != self.shape[self.axis]:
            raise Untraceable
        return replace(
            self, numbers=np.broadcast_to(self.numbers, resized(shape, axis, 1)), shape=shape, axis=axis
        )

    def aligned(self, other: "Operand | Pending") -> tuple[Self, Any]:
        """Both in one shape, with the same rows."""
        own = self.broadcast(np.broadcast_shapes(self.shape, getattr(other, "shape", ())))
        if isinstance(other, Traced | Pending):
            other = (
                other.broadcast(own.shape, own.axis)
                if isinstance(other, Traced)
                else other.broadcast(own.shape)
            )
            if resized(own.shape, own.axis, 1) != resized(own.shape, other.axis, 1):
                raise Untraceable
        return own, other


def _is_symbolic(operand: Any) -> bool:
    return (
        any(map(_is_symbolic, operand))
        if isinstance(operand, list)
        else isinstance(operand, Pending | Traced)
    )


def scalar(x: Any) -> float:
    """The one finite number that a constant holds."""
    if _is_symbolic(x) or np.size(x) != 1 or not np.isfinite(x).all():
        raise Untraceable
    return float(np.ravel(x)[0])


def ordered(kind: type, first: Any, second: Any) -> tuple[Any, Any]:
    """The operand of this kind, and the other, for an operation that commutes."""
    return (first, second) if isinstance(first, kind) else (second, first)
