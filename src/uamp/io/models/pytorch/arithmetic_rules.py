"""ATen's sums, products and batch norm, as operations of a form.

A rule takes the `Call`, and the operation's arguments by their names in ATen. The first is always `x`.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from uamp.io.models.pytorch.traced import Call, Operand, Shape, Traced, Untraceable, dense

PRODUCT = "a product of two values that depend on the features, as in attention or a gate"


def plus(shape: Shape, a: Operand, b: Operand) -> Any:
    if not isinstance(a, Traced):
        return plus(shape, b, a) if isinstance(b, Traced) else a + b
    if not isinstance(b, Traced):
        a = a.broadcast(shape)
        return a.with_term(a.term.shifted(a.matrix_of(b)))
    many, few = sorted((a, b), key=lambda each: -each.term.rows)
    many = many.broadcast(shape)
    few = few.broadcast(shape, many.axis)
    if few.axis != many.axis:
        raise Untraceable("a sum over all pairs of rows")
    return many.with_term(many.term + few.term)


def times(shape: Shape, a: Operand, b: Operand) -> Any:
    if not isinstance(a, Traced):
        return times(shape, b, a) if isinstance(b, Traced) else a * b
    if isinstance(b, Traced):
        raise Untraceable(PRODUCT)
    a = a.broadcast(shape)
    factors = a.matrix_of(b)
    if (factors == factors[:, :1]).all():
        return a.with_term(a.term.scaled(factors[:, 0]))
    if len(factors) > 1:
        raise Untraceable("a factor that differs by row and by channel")
    return a.with_term(a.term.mapped(dense(sparse.diags_array(factors[0]))))


def scaled(x: Operand, factor: float) -> Any:
    return times(x.shape, x, factor) if isinstance(x, Traced) else x * factor


def _divide(call: Call, x: Operand, other: Operand, rounding_mode: str | None = None) -> Traced:
    if isinstance(other, Traced):
        raise Untraceable("a division by a value that depends on the features, as in a normalisation")
    if rounding_mode is not None or not np.all(other):
        raise Untraceable
    return times(call.shape, x, 1 / other)


def _where(call: Call, mask: np.ndarray, chosen: Operand, other: Operand) -> Traced:
    return plus(call.shape, times(call.shape, chosen, 1.0 * mask), times(call.shape, other, 1.0 - mask))


def _matrix_product(call: Call, left: Any, right: Any) -> Any:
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
    return Traced.of(
        x.term.mapped(dense(matrix.T) if sparse.issparse(matrix) else matrix.T), call.shape, x.axis
    )


def _add_product(call: Call, x: Operand, mat1: Any, mat2: Any, beta: float, alpha: float) -> Traced:
    product = scaled(_matrix_product(call, mat1, mat2), alpha)
    return plus(call.shape, product, scaled(x, beta)) if beta else product


def _reduced_product(call: Call, x: sparse.csr_array, other: Traced, reduce: str) -> Traced:
    if reduce not in ("sum", "mean"):
        raise Untraceable(f"{reduce} aggregation")
    counts = np.diff(x.indptr).clip(min=1) if reduce == "mean" else np.ones(x.shape[0])
    return _matrix_product(call, sparse.diags_array(1 / counts) @ x, other)


def _matrix_vector_product(call: Call, x: Any, vec: Any) -> Traced:
    column = replace(vec, shape=(*vec.shape, 1)) if isinstance(vec, Traced) else vec[:, None]
    product = _matrix_product(replace(call, shapes=[(*call.shape, 1)]), x, column)
    return Traced.of(product.term, call.shape, 0 if product.axis == 0 else None)


def _batched_product(call: Call, x: Any, mat2: Any) -> Traced:
    """The dense layers treat one graph as a batch of one."""
    if call.shape[0] > 1:
        raise Untraceable("a batch of matrix products")
    factors = (
        Traced.of(each.term, each.shape[1:], each.axis - 1 if each.axis else None)
        if isinstance(each, Traced)
        else each[0]
        for each in (x, mat2)
    )
    product = _matrix_product(replace(call, shapes=[call.shape[1:]]), *factors)
    return Traced.of(product.term, call.shape, product.axis + 1)


def _batch_norm(
    call: Call,
    x: Traced,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_var: Any,
    eps: float,
    training: bool = False,
    **_: Any,
) -> Traced:
    if training:
        raise Untraceable("a normalisation by the batch's own statistics")
    scale = (1 if weight is None else weight) / np.sqrt(running_var + eps)
    shift = (0 if bias is None else bias) - scale * running_mean
    along_channels = (-1, *[1] * (len(x.shape) - 2))
    return plus(x.shape, times(x.shape, x, scale.reshape(along_channels)), shift.reshape(along_channels))


ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": lambda call, x, other, alpha: plus(call.shape, x, scaled(other, alpha)),
    "sub": lambda call, x, other, alpha: plus(call.shape, x, scaled(other, -alpha)),
    "rsub": lambda call, x, other, alpha: plus(call.shape, other, scaled(x, -alpha)),
    "neg": lambda call, x: scaled(x, -1),
    "mul": lambda call, x, other: times(call.shape, x, other),
    "div": _divide,
    "where": lambda call, x, self, other: _where(call, x, self, other),
    "masked_fill": lambda call, x, mask, value: _where(call, mask, value, x),
    "mm": lambda call, x, mat2: _matrix_product(call, x, mat2),
    "mv": _matrix_vector_product,
    "bmm": _batched_product,
    "addmm": _add_product,
    "_sparse_addmm": _add_product,
    "_sparse_mm_reduce_impl": _reduced_product,
    **dict.fromkeys(
        ["native_batch_norm", "_native_batch_norm_legit_no_training", "cudnn_batch_norm"], _batch_norm
    ),
}
