"""A tensor that depends on the inputs, as a matrix of rows and channels in a form."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from uamp._util.runtime import check_memory
from uamp.models.form.symbolic import SymbolicMatrix

Shape = tuple[int, ...]
Constant = np.ndarray | float


class Untraceable(Exception):
    """An operation has no equivalent in a form. The message, if any, says what kind it is."""


@dataclass(frozen=True)
class Traced:
    """One axis holds the matrix's rows. The others, flattened, are its channels."""

    matrix: SymbolicMatrix
    shape: Shape
    axis: int | None
    """None for a single row that has no axis of its own."""

    @classmethod
    def of(cls, matrix: SymbolicMatrix, shape: Shape, axis: int | None) -> Self:
        if axis is None and 1 in shape:
            axis = shape.index(1)
        if (matrix.rows, matrix.rows * matrix.width) != (
            1 if axis is None else shape[axis],
            math.prod(shape),
        ):
            raise Untraceable
        return cls(matrix, shape, axis)

    def with_matrix(self, matrix: SymbolicMatrix) -> Self:
        return replace(self, matrix=matrix)

    @property
    def channel_numbers(self) -> Int[np.ndarray, "..."]:
        """In the tensor's shape, with one row. Rearranging them shows what an operation does to channels."""
        return np.arange(self.matrix.width).reshape(resized(self.shape, self.axis, 1))

    def with_channels(self, numbers: Int[np.ndarray, "..."], shape: Shape, axis: int | None) -> Self:
        """Each new channel is the old one of that number, or zero for -1."""
        same = np.array_equal(numbers.ravel(), np.arange(self.matrix.width))
        return self.of(
            self.matrix if same else self.matrix.mapped(dense(selection(numbers, self.matrix.width).T)),
            shape,
            axis,
        )

    def with_rows(self, operator: sparse.csr_array) -> Self:
        return self.of(
            self.matrix.aggregated(operator), resized(self.shape, self.axis, operator.shape[0]), self.axis
        )

    def broadcast(self, shape: Shape, axis: int | None = None) -> Self:
        """A single row is repeated along `axis`, if one is given."""
        added = len(shape) - len(self.shape)
        padded = (1,) * added + self.shape
        if axis is None or self.matrix.rows != 1 or padded[axis] > 1:
            axis = None if self.axis is None else self.axis + added
        own = self.of(self.matrix, padded, axis)
        if own.axis is not None and own.matrix.rows != shape[own.axis]:
            own = own.with_rows(selection(np.zeros(shape[own.axis], int), 1))
        return own.with_channels(
            np.broadcast_to(own.channel_numbers, resized(shape, own.axis, 1)), shape, own.axis
        )

    def spread(self, constant: Constant) -> Float[np.ndarray, "#rows #width"]:
        """A constant that broadcasts to this tensor, as one row or one column where it repeats."""
        whole = np.broadcast_to(constant, self.shape)
        whole = whole[None] if self.axis is None else np.moveaxis(whole, self.axis, 0)
        if not whole.size:
            return np.zeros((1, 1))
        distinct = core(whole)
        for part in (whole[:1], whole[:, *[slice(1)] * (whole.ndim - 1)], whole):
            if part is whole or (distinct == core(part)).all():
                break
        if not np.isfinite(distinct).all():
            raise Untraceable("an infinite constant")
        return part.reshape(len(part), -1).astype(float)


Operand = Traced | Constant


def core(array: np.ndarray) -> np.ndarray:
    """With a length of 1 along each axis that was broadcast."""
    return array[*(slice(None if stride else 1) for stride in array.strides), ...]


def shape_of(rule: Callable[..., np.ndarray], x: Traced, **operands: Any) -> Shape:
    """The shape that an array's rule for rearranging gives. Entries of no bytes take no memory."""
    return rule(np.empty(x.shape, []), **operands).shape


def selection(numbers: Int[np.ndarray, "..."], size: int) -> sparse.csr_array:
    """The operator that takes these of `size` rows, and gives a zero row for -1."""
    (rows,) = np.nonzero(numbers.ravel() >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, numbers.ravel()[rows])), (numbers.size, size))


def dense(weight: sparse.sparray) -> Float[np.ndarray, "inputs outputs"]:
    check_memory(
        8.0 * math.prod(weight.shape), "an operation on so many channels", "put a linear layer before it"
    )
    return weight.toarray()


def resized(shape: Shape, axis: int | None, size: int) -> Shape:
    return tuple(size if k == axis else length for k, length in enumerate(shape))
