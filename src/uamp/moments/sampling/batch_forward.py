"""The forward pass on batches of draws.

The draws are the last axis, so that every loop vectorises however narrow the network is, and the channels
the first, so that the rows which a hop gathers lie close together.
"""

import math
from functools import partial, reduce

import numpy as np
from jaxtyping import Float

from uamp._kernels.jit import compiled
from uamp._kernels.simd import SIMD_WIDTH, aligned_empty, load, splat, store
from uamp._kernels.sparse import Rows, multiply
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import evaluate
from uamp.models.form.operations import (
    INPUT,
    Aggregate,
    Bias,
    Concatenate,
    Entrywise,
    LinearMap,
    Operation,
    Scale,
    Sum,
)
from uamp.models.form.walk import Rules, forward
from uamp.models.receptive.field import ReceptiveField

Batch = Float[np.ndarray, "width nodes batch"]
Slopes = dict[Entrywise, Float[np.ndarray, "rows width"]]

SMALL_WEIGHT = 256  # Entries. Up to here a plain loop beats BLAS, which first copies its operands.


class BatchForward(Rules):
    """From a batch of `Draws` to the logits.

    A call overwrites the previous result: fresh memory would cost more than most operations.
    """

    analysis = "sampling"

    def __init__(self, field: ReceptiveField) -> None:
        self._form, self._inputs = field.form, _as_batch(field.inputs)
        self._holds_inputs, self._can_tie = field.noise.law is not None, field.noise.can_tie
        self._operators = {op: Rows.of(op.operator) for op in field.form.hops}
        self._buffer_of = _buffer_numbers(field.form)
        self._buffers = dict.fromkeys(self._buffer_of.values(), np.empty(0))

    def __call__(self, drawn: Batch) -> Batch:
        x = np.add(drawn, 0 if self._holds_inputs else self._inputs, out=self._buffer(INPUT, *drawn.shape))
        if self._can_tie:  # The kernels here fuse products into sums, and so round unlike the model.
            return evaluate(self._form, x.transpose(1, 2, 0).copy()).transpose(2, 0, 1).copy()
        return forward(self._form, self, x)

    def aggregate(self, op: Aggregate, x: Batch) -> Batch:
        return _aggregate(self._operators[op], x, self._buffer(op, len(x), op.operator.shape[0], x.shape[2]))

    def linear_map(self, op: LinearMap, x: Batch) -> Batch:
        out = self._buffer(op, op.weight.shape[1], *x.shape[1:])
        product = _small_product if op.weight.size <= SMALL_WEIGHT else np.matmul
        product(np.ascontiguousarray(op.weight.T), x.reshape(len(x), -1), out.reshape(len(out), -1))
        return out

    def bias(self, op: Bias, x: Batch) -> Batch:
        _add_bias(op.constant.T.ravel(), x.reshape(op.constant.size, -1))
        return x

    def scale(self, op: Scale, x: Batch) -> Batch:
        return np.multiply(x, op.factor.T[..., None], out=self._buffer(op, *x.shape))

    def sum(self, op: Sum, first: Batch, *others: Batch) -> Batch:
        return reduce(partial(np.add, out=self._buffer(op, *first.shape)), others, first)

    def concatenate(self, op: Concatenate, *parts: Batch) -> Batch:
        return np.concatenate(parts, out=self._buffer(op, sum(op.widths), *parts[0].shape[1:]))

    def entrywise(self, op: Entrywise, x: Batch) -> Batch:
        op.activation.apply_in_place(x.reshape(-1))
        return x

    def _buffer(self, op: Operation, *shape: int) -> Batch:
        number, size = self._buffer_of[op], math.prod(shape)
        if len(self._buffers[number]) < size:
            self._buffers[number] = aligned_empty(size)
        return self._buffers[number][:size].reshape(shape)


class BatchTangent(BatchForward):
    """The change of the logits, if each activation were linear with these slopes."""

    def __init__(self, field: ReceptiveField, slopes: Slopes) -> None:
        super().__init__(field)
        self._slopes = {op: _as_batch(slope) for op, slope in slopes.items()}

    def __call__(self, drawn: Batch) -> Batch:
        return forward(self._form, self, drawn - self._inputs if self._holds_inputs else drawn)

    bias = Rules.unchanged

    def entrywise(self, op: Entrywise, x: Batch) -> Batch:
        return np.multiply(x, self._slopes[op], out=self._buffer(op, *x.shape))


def _as_batch(x: Float[np.ndarray, "rows width"]) -> Batch:
    return x.T.copy()[..., None]


def _buffer_numbers(form: Form) -> dict[Operation, int]:
    """Values that are never needed at the same time share a buffer. Some operations work in place."""
    numbers, held = {INPUT: 0}, {0}
    for op, inputs in form.inputs_of.items():
        in_place = isinstance(op, Bias | Entrywise | Sum)
        numbers[op] = numbers[inputs[0]] if in_place else min(set(range(len(held) + 1)) - held)
        held = held - {numbers[value] for value in inputs if form.last_reader[value] is op} | {numbers[op]}
    return numbers


@compiled
def _aggregate(operator: Rows, x: Batch, out: Batch) -> Batch:
    for channel in range(len(x)):
        multiply(operator, x[channel], out[channel])
    return out


@compiled
def _small_product(
    left: Float[np.ndarray, "outputs width"],
    right: Float[np.ndarray, "width entries"],
    out: Float[np.ndarray, "outputs entries"],
) -> None:
    for first in range(0, right.shape[1], SIMD_WIDTH):
        for row in range(len(left)):
            total = splat(0)
            for inner in range(len(right)):
                total += splat(left[row, inner]) * load(right, inner, first)
            store(out, row, first, total)


@compiled
def _add_bias(bias: Float[np.ndarray, " width"], x: Float[np.ndarray, "width entries"]) -> None:
    for channel in range(len(x)):
        for first in range(0, x.shape[1], SIMD_WIDTH):
            store(x, channel, first, load(x, channel, first) + splat(bias[channel]))
