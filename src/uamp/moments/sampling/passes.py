"""The forward pass on batches of draws, and what it costs.

Only a value that a hop reads is ever held whole. From one hop to the next, a slab of rows goes through all
operations while it is in the cache.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from uamp._kernels.simd import aligned_empty
from uamp._kernels.sparse import Rows, multiply_any
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import Evaluation, over_groups
from uamp.models.form.operations import (
    INPUT,
    Aggregate,
    Attention,
    Bias,
    Entrywise,
    LinearMap,
    Maximum,
    Normalise,
    Operation,
    OverGroups,
    Product,
    Scale,
)
from uamp.models.form.shapes import Shape
from uamp.models.form.walk import Rules, forward
from uamp.moments.sampling.noise_factors import NARROW, Batch, RowScaling, Weight

Streams = list[Batch]
"""A value for several related draws, such as a draw and its negative."""
Operand = Entrywise | tuple[Operation, int]
"""An input of an operation that is not linear: an activation's, or another's by its position."""
Activate = Callable[[Any, slice, Streams], Streams]
"""For some rows of an `Operand`, which it may overwrite. If that is an activation's, it applies it."""

SLAB_ENTRIES = 2**18
BLAS_ROWS, SIDE_BY_SIDE = 512, 20  # The rows and channels at which BLAS is fastest with a small weight.
# Costs are in multiply-adds of a large product in BLAS. They are counted and never timed, so that no choice
# depends on the machine's load.
HOP_COST = 3  # Of a multiply-add in a sparse product.
ENTRY_COST = 10  # Of one pass over an entry.


class Pass:
    """A form in one precision, for batches of one size."""

    def __init__(self, form: Form, dtype: type, batch: int, widest: int) -> None:
        self._form, self._step = form, max(1, SLAB_ENTRIES // (batch * widest))
        self._constants: dict[Any, Any] = {op: Rows.of(op.operator, dtype) for op in form.hops}
        self._constants |= {op: RowScaling(op.factor, batch, dtype) for op in form.all_of(Scale)}
        for op in form.all_of(LinearMap):
            # The weight for several draws at once, because BLAS is slow at a few channels.
            copies = np.gcd(batch, 1 << int(np.log2(max(1, SIDE_BY_SIDE // max(op.weight.shape)))))
            self._constants[op] = (np.kron(np.eye(copies), op.weight) if copies > 1 else op.weight).astype(
                dtype, "C"
            )

    def __call__(
        self, x: Batch, activate: Activate, split: Callable[[Batch], Streams] = lambda x: [x]
    ) -> Streams:
        """It may overwrite x. All streams share one value until the first activation, and `split` then."""
        rules = _Slabs(self._constants, self._step, activate, split)
        return rules.streams(
            forward(self._form, rules, _Value(len(x), lambda rows: [x[rows]], [x])).whole(self._step)
        )


@dataclass
class _Value:
    rows: int
    slab: Callable[[slice], Streams]
    held: Streams | None = None

    def whole(self, step: int) -> Streams:
        if self.held is None:
            held = first = self.slab(slice(0, min(step, self.rows)))
            if self.rows > step:
                held = [aligned_empty(self.rows, *x.shape[1:], dtype=x.dtype) for x in first]
                for start in range(0, self.rows, step):
                    rows = slice(start, min(start + step, self.rows))
                    for out, x in zip(held, self.slab(rows) if start else first, strict=True):
                        out[rows] = x
            self.held = held
            del self.slab  # It holds the layer before.
        return self.held


@dataclass(frozen=True)
class _Slabs(Rules):
    analysis = "sampling"
    constants: dict[Any, Any]
    step: int
    activate: Activate
    split: Callable[[Batch], Streams]

    def streams(self, x: Streams) -> Streams:
        return self.split(x[0]) if len(x) == 1 else x

    def aggregate(self, op: Aggregate, x: _Value) -> _Value:
        operator, streams = self.constants[op], x.whole(self.step)

        def hop(rows: slice, x: Batch) -> Batch:
            out = aligned_empty(rows.stop - rows.start, *x.shape[1:], dtype=x.dtype)
            part = Rows(operator.starts[rows.start :], operator.columns, operator.values)
            multiply_any(part, x.reshape(len(x), -1), out.reshape(len(out), -1))
            return out

        return _Value(op.operator.shape[0], lambda rows: [hop(rows, x) for x in streams])

    def linear_map(self, op: LinearMap, x: _Value) -> _Value:
        return _each(x, lambda _, x: _product(x, self.constants[op], op.width))

    def bias(self, op: Bias, x: _Value) -> _Value:
        return _each(x, lambda rows, x: np.add(x, op.constant[rows, None] if op.rows else op.constant, out=x))

    def scale(self, op: Scale, x: _Value) -> _Value:
        return _each(x, lambda rows, x: self.constants[op](x, np.arange(rows.start, rows.stop)))

    def sum(self, op: Operation, *terms: _Value) -> _Value:
        return _Value(terms[0].rows, lambda rows: [reduce(np.add, x) for x in self._aligned(rows, terms)])

    def concatenate(self, op: Operation, *parts: _Value) -> _Value:
        return _Value(parts[0].rows, lambda rows: [np.concatenate(x, 2) for x in self._aligned(rows, parts)])

    def entrywise(self, op: Operand, x: _Value) -> _Value:
        return _Value(x.rows, lambda rows: self.activate(op, rows, self.streams(x.slab(rows))))

    def normalise(self, op: Normalise, x: _Value) -> _Value:
        return _each(self.entrywise((op, 0), x), lambda _, x: Evaluation().normalise(op, x))

    def product(self, op: Product, *factors: _Value) -> _Value:
        read = self._operands(op, factors)
        return _Value(
            read[0].rows, lambda rows: [np.multiply(x, y, out=x) for x, y in self._aligned(rows, read)]
        )

    def maximum(self, op: Attention | Maximum, *inputs: _Value) -> _Value:
        streams = list(zip(*(x.whole(self.step) for x in self._operands(op, inputs)), strict=True))
        return _Value(len(op.grouping[0]), lambda rows: [over_groups(op, rows, *x) for x in streams])

    attention = maximum

    def _operands(self, op: Operation, inputs: tuple[_Value, ...]) -> tuple[_Value, ...]:
        return tuple(self.entrywise((op, position), x) for position, x in enumerate(inputs))

    def _aligned(self, rows: slice, values: tuple[_Value, ...]) -> Iterator[tuple[Batch, ...]]:
        slabs = [value.slab(rows) for value in values]
        return zip(*(map(self.streams, slabs) if max(map(len, slabs)) > 1 else slabs), strict=True)


def _each(value: _Value, function: Callable[[slice, Batch], Batch]) -> _Value:
    return _Value(value.rows, lambda rows: [function(rows, x) for x in value.slab(rows)])


def _product(x: Batch, weight: Weight, width: int) -> Batch:
    """A small weight takes few rows at a time, for which BLAS does not first copy its operands."""
    result = aligned_empty(*x.shape[:2], width, dtype=x.dtype)
    left, out = x.reshape(-1, len(weight)), result.reshape(-1, weight.shape[1])
    if end := len(left) // BLAS_ROWS * BLAS_ROWS * (weight.size <= NARROW**2):
        shape = end // BLAS_ROWS, BLAS_ROWS, -1
        np.matmul(left[:end].reshape(shape), weight, out=out[:end].reshape(shape))
    np.matmul(left[end:], weight, out=out[end:])
    return result


def product_cost(weight: Weight) -> float:
    """For one row."""
    return weight.size + ENTRY_COST * sum(weight.shape)


class Work(Rules):
    """What one draw through a form takes, from an input of this shape."""

    analysis = "sampling"

    bias = Rules.unchanged

    def __init__(self, form: Form, start: Shape) -> None:
        self.cost, self._read = 0.0, [start[0] * start[1]]
        self.units: dict[Operand, Shape] = {}
        self.on_entries = 0
        """The numbers in a copy of the values for each entry of the groups."""
        self.outputs = forward(form, self, start)
        self.held = sum(sorted([*self._read, self.outputs[0] * self.outputs[1]])[-form.breadth - 2 :])
        """A bound on the entries of the values that are whole at once."""

    def aggregate(self, op: Aggregate, x: Shape) -> Shape:
        self.cost += (HOP_COST * op.operator.nnz + ENTRY_COST * op.operator.shape[0]) * x[1]
        self._read.append(x[0] * x[1])
        return op.operator.shape[0], x[1]

    def linear_map(self, op: LinearMap, x: Shape) -> Shape:
        self.cost += x[0] * product_cost(op.weight)
        return x[0], op.width

    def sum(self, op: Operation, x: Shape, *others: Shape) -> Shape:
        self.cost += 3 * ENTRY_COST * x[0] * (op.width or x[1])
        return x[0], op.width or x[1]

    scale = concatenate = sum

    def entrywise(self, op: Entrywise, x: Shape) -> Shape:
        return self.units.setdefault(op, self.sum(op, x))

    def product(self, op: Operation, *inputs: Shape) -> Shape:
        self.units |= {(op, position): self.sum(op, x) for position, x in enumerate(inputs)}
        return inputs[-1]

    normalise = product

    def maximum(self, op: OverGroups, *inputs: Shape) -> Shape:
        groups, sizes = op.grouping[0], [rows * width for rows, width in inputs]
        self.cost += ENTRY_COST * len(groups.members) * sum(width for _, width in inputs)
        self.on_entries += len(groups.members) * inputs[-1][1]
        self._read.append(sum(sizes) + len(groups.members) * getattr(op, "heads", 0))
        return len(groups), self.product(op, *inputs)[1]

    attention = maximum


def with_late_maps(form: Form, first: Weight | None, *, narrowing_too: bool) -> Form:
    """`form` after the weight `first`, without biases. Each weight follows its hops, where two may fuse.

    A forward pass wants a weight that narrows before its hops. A backward pass for each node does not,
    because each hop multiplies its rows. Neither wants one on the edges.
    """
    rules = _LateMaps(narrowing_too)
    output = rules.applied(forward(form, rules, _Late(INPUT, first)))
    return Form(rules.steps).up_to(output)


class _Late(NamedTuple):
    op: Operation
    pending: Weight | None = None


class _LateMaps(Rules):
    analysis = "sampling"

    bias = Rules.unchanged

    def __init__(self, narrowing_too: bool) -> None:
        self.steps: dict[Operation, tuple[Operation, ...]] = {}
        self._narrowing_too = narrowing_too
        self._maps: dict[tuple[Operation, int], LinearMap] = {}

    def aggregate(self, op: Aggregate, x: _Late) -> _Late:
        inputs, outputs = (0, 0) if x.pending is None else x.pending.shape
        to_edges = op.operator.shape[0] > op.operator.shape[1]
        if (outputs < inputs and not self._narrowing_too) or (outputs <= inputs and to_edges):
            x = _Late(self.applied(x))
        self.steps[op] = (x.op,)
        return _Late(op, x.pending)

    def linear_map(self, op: LinearMap, x: _Late) -> _Late:
        if x.pending is None or len(x.pending) * op.weight.shape[1] > x.pending.size + op.weight.size:
            return _Late(self.applied(x), op.weight)
        return _Late(x.op, x.pending @ op.weight)

    def sum(self, op: Operation, *values: _Late) -> _Late:
        self.steps[op] = tuple(map(self.applied, values))
        return _Late(op)

    entrywise = scale = concatenate = product = normalise = maximum = attention = sum

    def applied(self, x: _Late) -> Operation:
        if x.pending is None:
            return x.op
        op = self._maps.setdefault((x.op, id(x.pending)), LinearMap(x.pending))
        self.steps[op] = (x.op,)
        return op
