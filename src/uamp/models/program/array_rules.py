"""ATen's operations on values that do not depend on the inputs, in NumPy. They build the graph's operators.

A rule takes the operation's arguments by their names in ATen. The first is always `x`.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse, special

from uamp.models.program.traced import Untraceable

DTYPES = {"float": float, "int": np.int64, "bool": bool}


def _along(dim: int, index: Any, x: np.ndarray) -> tuple:
    return (*[slice(None)] * (dim % x.ndim), index)


def _expand(x: np.ndarray, size: Sequence[int]) -> np.ndarray:
    padded = (1,) * (len(size) - np.ndim(x)) + np.shape(x)
    return np.broadcast_to(x, [old if new == -1 else new for old, new in zip(padded, size, strict=True)])


def _squeeze(x: np.ndarray, dim: int | Sequence[int] | None = None) -> np.ndarray:
    dims = range(x.ndim) if dim is None or not x.ndim else np.atleast_1d(dim)
    return x.squeeze(tuple(each for each in dims if x.shape[each] == 1))


def _written(x: np.ndarray, index: Any, values: Any, accumulate: bool = False) -> np.ndarray:
    out = np.array(x)
    if accumulate:
        np.add.at(out, index, values)
    else:
        out[index] = values
    return out


def _index(indices: Sequence[np.ndarray | None]) -> tuple:
    return tuple(slice(None) if each is None else each for each in indices)


def _scatter_add(x: np.ndarray, dim: int, index: np.ndarray, src: np.ndarray) -> np.ndarray:
    if x.ndim == 1:
        return x + np.bincount(index, src[: len(index)], len(x)).astype(x.dtype)
    places: list[Any] = list(np.indices(index.shape, sparse=True))
    places[dim] = index
    return _written(x, tuple(places), src[tuple(map(slice, index.shape))], accumulate=True)


def _reduction(reduce: Callable) -> Callable[..., Any]:
    def rule(x: Any, dim: Any = None, keepdim: bool = False, dtype: str | None = None) -> Any:
        return reduce(x, axis=tuple(np.atleast_1d(dim)) if dim not in (None, []) else None, keepdims=keepdim)

    return rule


def _cat(x: Sequence[np.ndarray], dim: int) -> np.ndarray:
    return np.concatenate([each for each in x if each.shape != (0,)] or x, dim)


def _compare(relation: Callable, x: Any, other: Any, in_float32: bool = False) -> Any:
    return relation(np.float32(x), np.float32(other)) if in_float32 else relation(x, other)


def _expect(x: Any, value: Any) -> None:
    if x != value:
        raise Untraceable("Python code that would take another branch here")


REARRANGING: dict[str, Callable[..., Any]] = {
    "slice": lambda x, dim, start, end, step: x[_along(dim, slice(start, end, step), x)],
    "select": lambda x, dim, index: x[_along(dim, index, x)],
    "index_select": lambda x, dim, index: x.take(np.atleast_1d(index), dim),
    "index": lambda x, indices: x[_index(indices)],
    "split": lambda x, split_size, dim: np.split(x, range(split_size, x.shape[dim], split_size), dim),
    "split_with_sizes": lambda x, split_sizes, dim: np.split(x, np.cumsum(split_sizes)[:-1], dim),
    "unbind": lambda x, dim: list(np.moveaxis(x, dim, 0)),
    **dict.fromkeys(["view", "_unsafe_view"], lambda x, size: np.reshape(x, size)),
    "view_as": lambda x, other: np.reshape(x, other.shape),
    "squeeze": _squeeze,
    "unsqueeze": lambda x, dim: np.expand_dims(x, dim),
    "expand": _expand,
    "permute": lambda x, dims: x.transpose(dims),
    "transpose": lambda x, dim0, dim1: x.T if x.ndim == 2 and (dim0 - dim1) % 2 else x.swapaxes(dim0, dim1),
    "t": lambda x: x.T,
    "flip": lambda x, dims: np.flip(x, tuple(dims)),
    "repeat": lambda x, repeats: np.tile(x, repeats),
    "cat": _cat,
    "stack": lambda x, dim: np.stack(x, dim),
}

_UNARY: dict[str, Callable] = {
    **{name: getattr(np, name) for name in ("abs", "exp", "log", "log1p", "sqrt", "tanh", "isinf", "isnan")},
    **{"bitwise_not": np.invert, "logical_not": np.logical_not},
    **dict.fromkeys(["clone", "alias", "detach", "lift_fresh", "constant", "matrix"], lambda x: x),
    **dict.fromkeys(["_coalesce", "_to_sparse_csr", "_to_sparse"], sparse.csr_array),
    "neg": np.negative,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: x**-0.5,
    "relu": lambda x: x.clip(min=0),
    "sigmoid": special.expit,
    "nonzero": np.argwhere,
    "_local_scalar_dense": lambda x: x.item(),
    "_to_dense": lambda x: x.toarray(),
}
_BINARY: dict[str, Callable] = {
    "mul": np.multiply,
    "div": np.true_divide,
    **{
        name: getattr(np, name) for name in ("maximum", "minimum", "bitwise_and", "bitwise_or", "logical_and")
    },
}

COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}

ARRAY_RULES: dict[str, Callable[..., Any]] = {
    **REARRANGING,
    **{name: lambda x, f=f, **_: f(x) for name, f in _UNARY.items()},
    **{name: lambda x, other, f=f: f(x, other) for name, f in _BINARY.items()},
    **{name: _reduction(getattr(np, name)) for name in ("sum", "mean", "any", "all", "amax", "amin")},
    **{"max": lambda x: x.max(), "min": lambda x: x.min()},
    **{name: partial(_compare, f) for name, f in COMPARISONS.items()},
    "count": lambda x: len(x),
    "entries": lambda x: math.prod(x.shape),
    "size": lambda x, dim: x.shape[dim],
    "part": lambda x, index: x[index],
    "expect": _expect,
    "full": lambda x, fill_value, dtype: np.broadcast_to(np.array(fill_value, DTYPES[dtype]), x),
    "eye": lambda x, dtype: np.eye(x, dtype=DTYPES[dtype]),
    "arange": lambda x, dtype, end=None, step=1: np.arange(x, end, step, dtype=DTYPES[dtype]),
    "_to_copy": lambda x, dtype: x.astype(DTYPES[dtype], copy=False),
    "copy": lambda x, src: np.broadcast_to(src, x.shape).astype(x.dtype),
    "fill": lambda x, value: np.full_like(x, value),
    "add": lambda x, other, alpha=1: x + (other if alpha == 1 else alpha * other),
    "sub": lambda x, other, alpha: x - alpha * other,
    "rsub": lambda x, other, alpha: other - alpha * x,
    "pow": lambda x, exponent: x**exponent,
    "clamp": lambda x, min, max: np.clip(x, min, max),
    "clamp_min": lambda x, min: np.maximum(x, min),
    "nan_to_num": lambda x, nan, posinf, neginf: np.nan_to_num(x, nan=nan or 0, posinf=posinf, neginf=neginf),
    "where": lambda x, self, other: np.where(x, self, other),
    "masked_fill": lambda x, mask, value: np.where(mask, np.asarray(value, x.dtype), x),
    "repeat_interleave": lambda x, **_: np.arange(len(x)).repeat(x),
    "cumsum": lambda x, dim, dtype: x.cumsum(dim),
    "bincount": lambda x, weights, minlength: np.bincount(x, weights, minlength),
    "diag_embed": lambda x, offset, **_: np.diag(x, offset),
    "embedding": lambda x, indices, **_: x[indices],
    "gather": lambda x, dim, index: np.take_along_axis(x, index, dim),
    "scatter_add": _scatter_add,
    "index_add": lambda x, dim, index, source, alpha: _written(
        x, _along(dim, index, x), alpha * source, True
    ),
    "index_copy": lambda x, dim, index, source: _written(x, _along(dim, index, x), source),
    "index_put": lambda x, indices, values, accumulate: _written(x, _index(indices), values, accumulate),
    "slice_scatter": lambda x, src, dim, start, end, step: _written(
        x, _along(dim, slice(start, end, step), x), src
    ),
    "select_scatter": lambda x, src, dim, index: _written(x, _along(dim, index, x), src),
    **dict.fromkeys(["mm", "bmm"], lambda x, mat2: x @ mat2),
    **dict.fromkeys(
        ["addmm", "_sparse_addmm"], lambda x, mat1, mat2, beta, alpha: beta * x + alpha * (mat1 @ mat2)
    ),
    "_sparse_coo_tensor_with_dims_and_tensors": lambda x, size, indices, values, **_: sparse.csr_array(
        (values, tuple(indices)), tuple(size)
    ),
}
