"""A network's steps on batches of draws.

The draws are the last axis, so that every loop vectorises however narrow the network is, and the channels
the first, so that the rows which a hop gathers lie close together.
"""

import math
from collections.abc import Sequence
from typing import assert_never

import numpy as np
from jaxtyping import Float

from uamp.models.receptive import ReceptiveField
from uamp.models.steps import Activate, Aggregate, Mix, Shift
from uamp.moments.activation_loops import IN_PLACE
from uamp.moments.kernels import Rows, compiled, multiply
from uamp.moments.lanes import LANES, aligned_empty, load, splat, store

Batch = Float[np.ndarray, "width nodes batch"]

SMALL_WEIGHT = 256  # Entries. Up to here a plain loop beats BLAS, which first copies its operands.


class BatchNetwork:
    """From a multiple of LANES draws of the noise to the logits.

    With `slopes` it gives their change instead, if each activation were linear with its slopes. A call
    overwrites the previous result: fresh memory would cost more than most steps.
    """

    def __init__(
        self, field: ReceptiveField, slopes: Sequence[Float[np.ndarray, "rows width"]] | None = None
    ) -> None:
        self._steps, self._linear = field.steps, slopes is not None
        self._inputs, *self._slopes = (x.T.copy()[..., None] for x in [field.inputs, *(slopes or [])])
        self._operators = {
            k: Rows.of(s.operator) for k, s in enumerate(field.steps) if isinstance(s, Aggregate)
        }
        self._buffers = [np.empty(0), np.empty(0)]

    def __call__(self, noise: Batch) -> Batch:
        x = noise if self._linear else np.add(noise, self._inputs, out=self._spare(*noise.shape))
        slopes = iter(self._slopes)
        for depth, step in enumerate(self._steps):
            width, nodes, batch = x.shape
            match step:
                case Aggregate(operator):
                    x = _aggregate(self._operators[depth], x, self._spare(width, operator.shape[0], batch))
                case Mix(weight):
                    x = _mix(weight, x, self._spare(weight.shape[1], nodes, batch))
                case Shift() if self._linear:
                    pass
                case Shift(bias):
                    _shift(bias, x.reshape(width, -1))
                case Activate() if self._linear:
                    x = np.multiply(x, next(slopes), out=self._spare(*x.shape))
                case Activate(activation):
                    IN_PLACE[activation.name](x.reshape(-1))
                case _:
                    assert_never(step)
        return x

    def _spare(self, *shape: int) -> Batch:
        """The buffer that the last step did not write to."""
        self._buffers.reverse()
        if len(self._buffers[0]) < math.prod(shape):
            self._buffers[0] = aligned_empty(math.prod(shape))
        return self._buffers[0][: math.prod(shape)].reshape(shape)


@compiled
def _aggregate(operator: Rows, x: Batch, out: Batch) -> Batch:
    for channel in range(len(x)):
        multiply(operator, x[channel], out[channel])
    return out


def _mix(weight: Float[np.ndarray, "width outputs"], x: Batch, out: Batch) -> Batch:
    product = _small_product if weight.size <= SMALL_WEIGHT else np.matmul
    product(np.ascontiguousarray(weight.T), x.reshape(len(x), -1), out.reshape(len(out), -1))
    return out


@compiled
def _small_product(
    left: Float[np.ndarray, "outputs width"],
    right: Float[np.ndarray, "width entries"],
    out: Float[np.ndarray, "outputs entries"],
) -> None:
    for first in range(0, right.shape[1], LANES):
        for row in range(len(left)):
            total = splat(0)
            for inner in range(len(right)):
                total += splat(left[row, inner]) * load(right, inner, first)
            store(out, row, first, total)


@compiled
def _shift(bias: Float[np.ndarray, " width"], x: Float[np.ndarray, "width entries"]) -> None:
    for channel in range(len(x)):
        for first in range(0, x.shape[1], LANES):
            store(x, channel, first, load(x, channel, first) + splat(bias[channel]))
