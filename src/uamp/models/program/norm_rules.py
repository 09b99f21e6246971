"""From ATen's normalisations, and from their steps where they are written by hand, to `Normalise`."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Float
from scipy import sparse

from uamp.models.form.operations import Aggregate, Bias, LinearMap, Normalise, Operation, Product, Sum
from uamp.models.form.symbolic import Steps, SymbolicMatrix
from uamp.models.program.arithmetic_rules import averaged, plus, reduced_shape, summed, times
from uamp.models.program.pending import Pending, ordered, scalar
from uamp.models.program.traced import Traced, Untraceable, dense, selection

ROUNDING = 1e-13  # Weights that were multiplied in another order differ by so much.

Terms = dict[Operation, sparse.csr_array]
"""A sum of values, each times a weight."""


@dataclass(frozen=True, eq=False)
class Length(Pending):
    """`max(sqrt(matrix) + offset, floor)`, or its inverse. It can only divide the row that it measures."""

    limit = "other than to divide a row by its own length"
    inverse: bool = False
    offset: float = 0.0
    floor: float = 0.0

    def plus(self, offset: Any) -> Self:
        if self.inverse or self.floor or scalar(offset) < 0:
            raise Untraceable
        return replace(self, offset=self.offset + scalar(offset))

    def at_least(self, floor: Any) -> Self:
        if self.inverse:
            raise Untraceable
        return replace(self, floor=max(self.floor, scalar(floor)))

    def inverted(self) -> Self:
        return replace(self, inverse=not self.inverse)

    def times(self, other: Any) -> "Traced | Length":
        if isinstance(other, Traced) and self.inverse:
            return _divided(*self.aligned(other))
        if (factor := scalar(other)) <= 0:
            raise Untraceable
        factor **= -1 if self.inverse else 1
        return replace(
            self, matrix=self.matrix.scaled(factor**2), offset=factor * self.offset, floor=factor * self.floor
        )

    rules: ClassVar = {
        "add": lambda x, other, alpha: x.plus(alpha * other),
        "clamp": lambda x, min, max: x.at_least(min if max is None else np.nan),
        "clamp_min": lambda x, min: x.at_least(min),
        "maximum": lambda x, other: Length.at_least(*ordered(Length, x, other)),
        "reciprocal": lambda x: x.inverted(),
        "mul": lambda x, other: Length.times(*ordered(Length, x, other)),
        "div": lambda x, other: (
            other.inverted().times(x) if isinstance(other, Length) else x.times(1 / other)
        ),
    }


def _divided(length: Length, x: Traced) -> Traced:
    """Each group of channels that shares a length, such as a head, has its own operation."""
    if not x.matrix.rows:
        return x
    steps, (value, weights, constants) = x.matrix.steps, _sums_of_squares(length.matrix)
    whole, parts, placed = replace(x.matrix, base=value, operator=None, width=len(weights)), [], []
    for number in np.unique(length.numbers):
        (measured,), (own,) = np.nonzero(weights[:, number]), np.nonzero(length.numbers.ravel() == number)
        weight = weights[:, number].max()
        if (
            weight <= 0
            or not np.allclose(weights[measured, number], weight, ROUNDING, 0)
            or constants[number] < 0
        ):
            raise Untraceable
        root, chosen = math.sqrt(weight), selection(measured, whole.width).T.tocsr()
        op = Normalise(float(constants[number] / weight), length.offset / root, length.floor / root)
        if not op.divisor(np.zeros(())):  # The module gives NaN there, and may test for it.
            raise Untraceable("with no epsilon, so that a row of zeros gives NaN")
        after = _weight_between(
            steps, {value: chosen}, {x.matrix.value: selection(own, x.matrix.width).T.tocsr()}
        )
        unit = (whole if len(measured) == whole.width else whole.mapped(dense(chosen))).normalised(op)
        if after is not None or root != 1:
            unit = unit.mapped((dense(sparse.eye_array(len(own))) if after is None else after) / root)
        parts.append(unit)
        placed.append(own)
    joined = Traced.of(parts[0].beside(*parts[1:]), x.shape, x.axis)
    return joined.with_channels(np.argsort(np.concatenate(placed)), x.shape, x.axis)


def _sums_of_squares(
    matrix: SymbolicMatrix,
) -> tuple[Operation, Float[np.ndarray, "squared width"], np.ndarray]:
    """`matrix` as `value**2 @ weights + constants`."""
    op, weights, constants = matrix.value, np.eye(matrix.width), np.zeros(matrix.width)
    while not isinstance(op, Product):
        if isinstance(op, Bias) and not op.rows:
            constants += op.constant @ weights
        elif isinstance(op, LinearMap):
            weights = op.weight @ weights
        elif factor := _factor(op):
            weights = factor * weights
        else:
            raise Untraceable
        (op,) = matrix.steps[op]
    first, second = matrix.steps[op]
    if first is not second:
        raise Untraceable
    return first, weights, constants


def _weight_between(steps: Steps, measured: Terms, divided: Terms) -> np.ndarray | None:
    """The weight that makes one from the other, or None if they are equal.

    They differ in `gain * (x - mean) / x.std()`, say. So both are followed back to what they are made of.
    """
    for source, target in _unfolded(steps, measured, divided):
        if source.keys() != target.keys():
            continue
        left, right = (sparse.vstack([terms[op] for op in source]) for terms in (source, target))
        if left.shape == right.shape and abs(left - right).max() <= ROUNDING * abs(right).max():
            return None
        left, right = dense(left), dense(right)
        weight = np.linalg.lstsq(left, right, rcond=1e-10)[0]
        if np.abs(left @ weight - right).max() <= ROUNDING * np.abs(right).max():
            return weight
    raise Untraceable


def _unfolded(steps: Steps, *sums: Terms) -> Iterator[tuple[Terms, ...]]:
    """The same sums again and again, in ever earlier values. It changes them in place."""
    yield sums
    for op, inputs in reversed(list(steps.items())):
        readers = [terms for terms in sums if op in terms]
        if not readers or not (isinstance(op, Sum | LinearMap) or _factor(op)):
            continue
        for terms in readers:
            weight = terms.pop(op)
            weight = (
                sparse.csr_array(op.weight @ weight)
                if isinstance(op, LinearMap)
                else (_factor(op) or 1) * weight
            )
            for each in inputs:
                terms[each] = terms[each] + weight if each in terms else weight
        yield sums


def _factor(op: Operation) -> float:
    """The number by which an operation multiplies everything, or 0 if it does something else."""
    if not isinstance(op, Aggregate) or op.operator.shape[0] != op.operator.shape[1]:
        return 0
    diagonal = op.operator.diagonal()
    return diagonal[0] if op.operator.nnz == len(diagonal) and (diagonal == diagonal[0]).all() else 0


def _centred(x: Traced, dim: Sequence[int] | None) -> Traced:
    dims, *_ = reduced_shape(x, dim, False)
    if x.axis in dims and x.matrix.rows > 1:
        raise Untraceable("a normalisation over the rows")
    first = x.channel_numbers.min(axis=tuple(dims), keepdims=True)
    together = np.equal.outer(*[np.broadcast_to(first, x.channel_numbers.shape).ravel()] * 2)
    return x.with_matrix(
        x.matrix.mapped(dense(sparse.eye_array(len(together))) - together / together.sum(axis=0))
    )


def _variance(x: Traced, dim: Sequence[int] | None, correction: float | None, keepdim: bool) -> Traced:
    centred = _centred(x, dim)
    return averaged(times(centred, centred), dim, 1 if correction is None else correction, keepdim=keepdim)


def _rms_norm(
    x: Traced, normalized_shape: Sequence[int], weight: Any, eps: float, bias: Any = None
) -> list[Traced]:
    squares = averaged(times(x, x), range(-len(normalized_shape), 0), keepdim=True)
    unit = Length.of(plus(squares, eps), True).times(x)
    return [plus(times(unit, 1 if weight is None else weight), 0 if bias is None else bias)]  # type: ignore[arg-type]


def _layer_norm(x: Traced, normalized_shape: Sequence[int], **options: Any) -> list[Traced]:
    return _rms_norm(_centred(x, range(-len(normalized_shape), 0)), normalized_shape, **options)


def _vector_norm(x: Traced, ord: float, dim: Sequence[int] | None, keepdim: bool, **_: Any) -> Length:
    if ord != 2:
        raise Untraceable
    return Length.of(summed(times(x, x), dim, keepdim))


def _power(x: Traced, exponent: Any) -> Traced | Length:
    if abs(power := scalar(exponent)) == 0.5:
        return Length.of(x, power < 0)
    if power not in (1, 2, 3, 4):
        raise Untraceable
    return reduce(times, [x] * int(power))


NORM_RULES: dict[str, Callable[..., Any]] = {
    "native_layer_norm": _layer_norm,
    "_fused_rms_norm": _rms_norm,
    "linalg_vector_norm": _vector_norm,
    "var": _variance,
    "std": lambda x, **options: Length.of(_variance(x, **options)),
    "sqrt": lambda x: _power(x, 0.5),
    "rsqrt": lambda x: _power(x, -0.5),
    "pow": _power,
}
