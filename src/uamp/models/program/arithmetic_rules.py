"""ATen's sums, products and batch norm, as operations of a form."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from uamp.models.program.traced import Operand, Shape, Traced, Untraceable, dense, selection

PRODUCT = "a product of all pairs of rows, or over all rows, as in dense attention"


def plus(a: Operand, b: Operand) -> Any:
    if not isinstance(a, Traced):
        return plus(b, a) if isinstance(b, Traced) else a + b
    if not isinstance(b, Traced):
        a = a.broadcast(_common_shape(a, b))
        return a.with_matrix(a.matrix.shifted(a.spread(b)))
    a, b = matched(a, b)
    return a.with_matrix(a.matrix + b.matrix)


def matched(a: Traced, b: Traced) -> tuple[Traced, Traced]:
    """In one shape and with the same rows, for an operation that commutes."""
    many, few = sorted((a, b), key=lambda each: -each.matrix.rows)
    many = many.broadcast(shape := _common_shape(a, b))
    few = few.broadcast(shape, many.axis)
    if few.axis != many.axis:
        raise Untraceable("over all pairs of rows")
    return many, few


def times(a: Operand, b: Operand) -> Any:
    if not isinstance(a, Traced):
        return times(b, a) if isinstance(b, Traced) else a * b
    if isinstance(b, Traced):
        a, b = matched(a, b)
        return a.with_matrix(a.matrix * b.matrix)
    a = a.broadcast(_common_shape(a, b))
    factors = a.spread(b)
    if (factors == factors[:, :1]).all():
        return a.with_matrix(a.matrix.scaled(factors[:, 0]))
    if len(factors) > 1:
        return a.with_matrix(a.matrix.scaled_entries(factors))
    return a.with_matrix(a.matrix.mapped(dense(sparse.diags_array(factors[0]))))


def _common_shape(*operands: Operand) -> Shape:
    return np.broadcast_shapes(*(getattr(each, "shape", ()) for each in operands))


def scaled(x: Operand, factor: float) -> Any:
    return x if factor == 1 else times(x, factor)


def _divide(x: Operand, other: Operand, rounding_mode: str | None = None) -> Traced:
    if isinstance(other, Traced):
        raise Untraceable("a division by a value that depends on the features, other than a row's length")
    if rounding_mode is not None or not np.all(other):
        raise Untraceable
    return times(x, 1 / other)


def _where(mask: np.ndarray, chosen: Operand, other: Operand) -> Traced:
    return plus(times(chosen, 1.0 * mask), times(other, 1.0 - mask))


def _matrix_product(left: Any, right: Any) -> Any:
    """With one constant factor, it acts on the other's rows or on its channels."""
    if not isinstance(left, Traced) and not isinstance(right, Traced):
        return left @ right
    if isinstance(left, Traced) and isinstance(right, Traced):
        raise Untraceable(PRODUCT)
    x, matrix, inner = (left, right.T, 1) if isinstance(left, Traced) else (right, left, 0)
    if x.axis is None:
        raise Untraceable
    if x.axis == inner:
        return x.with_rows(sparse.csr_array(matrix))
    product = x.matrix.mapped(dense(matrix.T) if sparse.issparse(matrix) else matrix.T)
    return Traced.of(product, (left.shape[0], right.shape[1]), x.axis)


def _add_product(x: Operand, mat1: Any, mat2: Any, beta: float, alpha: float) -> Traced:
    product = scaled(_matrix_product(mat1, mat2), alpha)
    return plus(product, scaled(x, beta)) if beta else product


def _reduced_product(x: sparse.csr_array, other: Traced, reduce: str) -> list[Traced]:
    if reduce not in ("sum", "mean"):
        raise Untraceable(f"{reduce} aggregation")
    counts = np.diff(x.indptr).clip(min=1) if reduce == "mean" else np.ones(x.shape[0])
    return [_matrix_product(sparse.diags_array(1 / counts) @ x, other)]


def _matrix_vector_product(x: Any, vec: Any) -> Traced:
    product = _matrix_product(
        x, replace(vec, shape=(*vec.shape, 1)) if isinstance(vec, Traced) else vec[:, None]
    )
    return Traced.of(product.matrix, product.shape[:1], 0 if product.axis == 0 else None)


def _batched_product(x: Any, mat2: Any) -> Traced:
    """The batch is of one graph, as in the dense layers, of several weights, or of each row's own weight."""
    if isinstance(x, Traced) and isinstance(mat2, Traced):
        if x.axis != 0 or mat2.axis != 0:
            raise Untraceable(PRODUCT)
        rows = Traced.of(mat2.matrix, (mat2.shape[0], 1, *mat2.shape[1:]), 0)
        return summed(times(Traced.of(x.matrix, (*x.shape, 1), 0), rows), [2])
    if isinstance(mat2, Traced):
        if mat2.axis != 1 or (x != x[:1]).any():
            raise Untraceable("a batch of operators")
        return mat2.with_rows(sparse.csr_array(x[0]))
    if x.axis == 1 or x.matrix.rows == 1 == x.shape[1]:
        weight = dense(sparse.block_diag([*map(sparse.coo_array, mat2)]))
        return Traced.of(x.matrix.mapped(weight), (*x.shape[:2], mat2.shape[2]), 1)
    return summed(times(Traced.of(x.matrix, (*x.shape, 1), x.axis), mat2[:, None]), [2])


def summed(
    x: Traced, dim: Sequence[int] | None = None, keepdim: bool = False, dtype: str = "float"
) -> Traced:
    dims, shape, axis = reduced_shape(x, dim, keepdim)
    matrix, kept = x.matrix, [1 if k in dims or k == x.axis else size for k, size in enumerate(x.shape)]
    if dtype != "float":
        raise Untraceable
    if math.prod(kept) < matrix.width:
        targets = np.broadcast_to(np.arange(math.prod(kept)).reshape(kept), x.channel_numbers.shape)
        matrix = matrix.mapped(dense(selection(targets, math.prod(kept))))
    if axis is None:
        matrix = matrix.aggregated(sparse.csr_array(np.ones((1, matrix.rows))))
    return Traced.of(matrix, shape, axis)


def reduced_shape(x: Traced, dim: Sequence[int] | None, keepdim: bool) -> tuple[set[int], Shape, int | None]:
    """A reduction's axes, its result's shape, and the axis of the rows there, unless they are reduced."""
    dims = {each % len(x.shape) for each in dim} if dim and x.shape else set(range(len(x.shape)))
    shape = tuple(1 if k in dims else size for k, size in enumerate(x.shape) if keepdim or k not in dims)
    if x.axis is None or x.axis in dims:
        return dims, shape, None
    return dims, shape, x.axis - (not keepdim) * sum(each < x.axis for each in dims)


def averaged(x: Traced, dim: Sequence[int] | None = None, correction: float = 0, **options: Any) -> Traced:
    count = math.prod(x.shape[each] for each in reduced_shape(x, dim, False)[0])
    if count <= correction:
        raise Untraceable("of too few entries")
    return scaled(summed(x, dim, **options), 1 / (count - correction))


def _convolution(
    x: Traced, weight: np.ndarray, bias: Any, stride: list, padding: list, dilation: list, **options: Any
) -> Traced:
    """Along the channels of each row, it is one matrix."""
    if len(x.shape) != 3 or x.axis != 0 or options["transposed"]:
        raise Untraceable
    (outputs, inputs, taps), groups = weight.shape, options["groups"]
    numbers = np.pad(x.channel_numbers[0], [(0, 0), 2 * padding], constant_values=-1)
    windows = sliding_window_view(numbers, (taps - 1) * dilation[0] + 1, axis=1)[
        :, :: stride[0], :: dilation[0]
    ]
    read = windows.reshape(groups, inputs, -1, taps).repeat(outputs // groups, axis=0).swapaxes(1, 2)
    weights = np.broadcast_to(weight[:, None], read.shape).ravel()
    totals = selection(np.arange(read.size) // (inputs * taps), read.size // (inputs * taps))
    matrix = selection(read, x.matrix.width).T @ sparse.diags_array(weights) @ totals
    result = Traced.of(x.matrix.mapped(dense(matrix)), (x.shape[0], *read.shape[:2]), 0)
    return result if bias is None else plus(result, bias[:, None])


def _equal(x: Traced, other: Any, in_float32: bool = False) -> np.ndarray:
    """Only as PyTorch tests for NaN and infinity, which exact arithmetic does not give."""
    if other is not x and (isinstance(other, Traced) or np.isfinite(other).any()):
        raise Untraceable
    return np.broadcast_to(other is x, _common_shape(x, other))


def _batch_norm(
    x: Traced,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_var: Any,
    eps: float = 0,
    epsilon: float = 0,  # As cuDNN calls it.
    training: bool = False,
    **_: Any,
) -> list[Traced]:
    if training:
        raise Untraceable("a normalisation by the batch's own statistics")
    scale = (1 if weight is None else weight) / np.sqrt(running_var + eps + epsilon)
    shift = (0 if bias is None else bias) - scale * running_mean
    along_channels = (-1, *[1] * (len(x.shape) - 2))
    return [plus(times(x, scale.reshape(along_channels)), shift.reshape(along_channels))]


ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": lambda x, other, alpha: plus(x, scaled(other, alpha)),
    "sub": lambda x, other, alpha: plus(x, scaled(other, -alpha)),
    "rsub": lambda x, other, alpha: plus(other, scaled(x, -alpha)),
    "neg": lambda x: scaled(x, -1),
    "mul": lambda x, other: times(x, other),
    "addcmul": lambda x, tensor1, tensor2, value: plus(x, scaled(times(tensor1, tensor2), value)),
    "lerp": lambda x, end, weight: plus(x, times(plus(end, scaled(x, -1)), weight)),
    "div": _divide,
    "where": lambda x, self, other: _where(x, self, other),
    "masked_fill": lambda x, mask, value: _where(mask, value, x),
    "mm": lambda x, mat2: _matrix_product(x, mat2),
    "sum": summed,
    "mean": averaged,
    "convolution": _convolution,
    **dict.fromkeys(["isnan", "isinf"], lambda x: _equal(x, np.inf)),
    "eq": _equal,
    "ne": lambda x, other, **_: ~_equal(x, other),
    "mv": _matrix_vector_product,
    "bmm": _batched_product,
    "addmm": _add_product,
    "_sparse_addmm": _add_product,
    "_sparse_mm_reduce_impl": _reduced_product,
    **dict.fromkeys(
        ["native_batch_norm", "_native_batch_norm_legit_no_training", "cudnn_batch_norm"], _batch_norm
    ),
}
