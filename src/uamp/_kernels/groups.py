"""The maximum and attention over groups of rows, which never copy the rows to the edges.

Group g has the entries from `starts[g]` up to `starts[g + 1]`. So a slice of `starts` selects some groups.
"""

import numpy as np
from jaxtyping import Float, Int

from uamp._kernels.lazy import compiled_on_first_call

Starts = Int[np.ndarray, " groups+1"]
Members = Int[np.ndarray, " entries"]
Matrix = Float[np.ndarray, "rows width"]


def largest(starts: Starts, members: Members, x: Float[np.ndarray, "rows ..."]) -> np.ndarray:
    """0 for an empty group."""
    out = np.zeros((len(starts) - 1, *x.shape[1:]), x.dtype)
    if x.size:
        _largest(starts, members, _flat(x), _flat(out))
    return out


def softmax(starts: Starts, members: Members, scores: Float[np.ndarray, "rows ..."]) -> np.ndarray:
    """The weight of each of these groups' entries."""
    weights = np.empty((starts[-1] - starts[0], *scores.shape[1:]), scores.dtype)
    if weights.size:
        _less_largest(starts, members, _flat(scores), _flat(largest(starts, members, scores)), _flat(weights))
        np.exp(weights, out=weights)  # NumPy's uses SIMD, and Numba's does not.
        _normalise(starts, _flat(weights))
    return weights


def weighted_sums(
    starts: Starts,
    members: Members,
    weights: Float[np.ndarray, "entries *batch heads"],
    values: Float[np.ndarray, "rows *batch heads*channels"],
) -> Float[np.ndarray, "groups *batch heads*channels"]:
    out = np.zeros((len(starts) - 1, *values.shape[1:]), values.dtype)
    if weights.size:
        _weighted_sums(starts, members, _flat(weights), _flat(values), _flat(out))
    return out


def _flat(x: np.ndarray) -> Matrix:
    return np.ascontiguousarray(x).reshape(len(x), -1)


@compiled_on_first_call
def _largest(starts: Starts, members: Members, x: Matrix, out: Matrix) -> None:
    for group in range(len(out)):
        best = out[group]
        for entry in range(starts[group], starts[group + 1]):
            row, first = x[members[entry]], entry == starts[group]
            for k in range(len(best)):
                # A NaN stays, so that an overflow is noticed.
                best[k] = row[k] if first | (row[k] > best[k]) | (row[k] != row[k]) else best[k]


@compiled_on_first_call
def _less_largest(starts: Starts, members: Members, x: Matrix, most: Matrix, out: Matrix) -> None:
    for group in range(len(most)):
        for entry in range(starts[group], starts[group + 1]):
            row, own = members[entry], entry - starts[0]
            for k in range(x.shape[1]):
                out[own, k] = x[row, k] - most[group, k]


@compiled_on_first_call
def _normalise(starts: Starts, weights: Matrix) -> None:
    total = np.empty(weights.shape[1], weights.dtype)
    for group in range(len(starts) - 1):
        entries = range(starts[group] - starts[0], starts[group + 1] - starts[0])
        total[:] = 0
        for entry in entries:
            for k in range(len(total)):
                total[k] += weights[entry, k]
        for entry in entries:
            for k in range(len(total)):
                weights[entry, k] /= total[k]


@compiled_on_first_call
def _weighted_sums(starts: Starts, members: Members, weights: Matrix, values: Matrix, out: Matrix) -> None:
    heads = np.uint64(weights.shape[1])
    channels = np.uint64(values.shape[1]) // heads
    for group in range(len(out)):
        total = out[group]
        for entry in range(starts[group], starts[group + 1]):
            row, own = values[members[entry]], weights[entry - starts[0]]
            for head in range(heads):
                weight, first = own[head], head * channels
                for k in range(first, first + channels):
                    total[k] += weight * row[k]
