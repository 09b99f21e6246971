"""ATen's views, slices, joins and sums along an axis, as operations of a form."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from uamp.io.models.pytorch.arithmetic_rules import plus, scaled
from uamp.io.models.pytorch.traced import Call, Shape, Traced, Untraceable, dense, resized, selection


def _reshape(call: Call, x: Traced, **_: Any) -> Traced:
    """The channels keep their order, as long as the rows stay one axis."""
    if x.axis is None or x.term.rows == 1:
        return Traced.of(x.term, call.shape, None)
    before = math.prod(x.shape[: x.axis])
    for axis, size in enumerate(call.shape):
        if size == x.term.rows and math.prod(call.shape[:axis]) == before:
            return Traced.of(x.term, call.shape, axis)
    raise Untraceable("a reshape that mixes rows and channels")


def _permute(call: Call, x: Traced, dims: Sequence[int]) -> Traced:
    order = [dim % len(x.shape) for dim in dims]
    axis = None if x.axis is None else order.index(x.axis)
    return x.with_channels(x.channel_numbers.transpose(order), call.shape, axis)


def _transpose(call: Call, x: Traced, dim0: int = 0, dim1: int = -1) -> Traced:
    order = list(range(len(x.shape)))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return _permute(call, x, order)


def pick_along(call: Call, x: Traced, dim: int, **_: Any) -> list[Traced]:
    """For any operation that only picks entries along one axis. Running it on numbers shows which."""
    dim %= len(x.shape)
    dropped = len(x.shape) - len(call.shape)
    if dropped < 0:
        raise Untraceable
    if dim == x.axis:
        picked = call.again(np.arange(x.term.rows).reshape(resized((1,) * len(x.shape), dim, -1)))
        terms = (x.term.aggregated(selection(rows, x.term.rows)) for rows in picked)
        return [
            Traced.of(term, shape, None if dropped else dim)
            for term, shape in zip(terms, call.shapes, strict=True)
        ]
    axis = None if x.axis is None else x.axis - dropped * (dim < x.axis)
    picked = call.again(x.channel_numbers)
    return [x.with_channels(numbers, shape, axis) for numbers, shape in zip(picked, call.shapes, strict=True)]


def _index(call: Call, x: Traced, indices: Sequence[np.ndarray | None]) -> list[Traced]:
    used = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    if len(used) > 1 or used[0][1].ndim > 1:
        raise Untraceable
    return pick_along(call, x, used[0][0])


def _concatenate(call: Call, x: Sequence[Any], dim: int) -> Traced:
    """Each part is padded with zeros to the whole, and they are added."""
    parts, shape, dim = [part for part in x if math.prod(part.shape)], call.shape, dim % len(call.shape)
    if dim == 1 and all(isinstance(part, Traced) and part.axis == 0 for part in parts):
        return Traced.of(parts[0].term.beside(*(part.term for part in parts[1:])), shape, 0)
    starts = np.cumsum([0, *(part.shape[dim] for part in parts)])
    padded = (_padded(part, shape, dim, start) for part, start in zip(parts, starts, strict=False))
    return reduce(partial(plus, shape), padded)


def _padded(part: Any, shape: Shape, dim: int, start: int) -> Any:
    margins = [
        (start, size - start - part.shape[dim]) if k == dim else (0, 0) for k, size in enumerate(shape)
    ]
    if not isinstance(part, Traced):
        return np.pad(part, margins)
    if dim == part.axis:
        return part.with_rows(
            selection(np.pad(np.arange(part.term.rows), margins[dim], constant_values=-1), part.term.rows)
        )
    return part.with_channels(np.pad(part.channel_numbers, margins, constant_values=-1), shape, part.axis)


def _stack(call: Call, x: Sequence[Any], dim: int) -> Traced:
    dim %= len(call.shape)

    def unsqueezed(part: Any) -> Any:
        if not isinstance(part, Traced):
            return np.expand_dims(part, dim)
        axis = None if part.axis is None else part.axis + (dim <= part.axis)
        return Traced.of(part.term, resized(call.shape, dim, 1), axis)

    return _concatenate(call, [*map(unsqueezed, x)], dim)


def _sum(call: Call, x: Traced, dim: Sequence[int] | None = None, keepdim: bool = False, **_: Any) -> Traced:
    dims = {each % len(x.shape) for each in dim} if dim else set(range(len(x.shape)))
    term, kept = x.term, [1 if k in dims or k == x.axis else size for k, size in enumerate(x.shape)]
    if math.prod(kept) < term.width:
        targets = np.broadcast_to(np.arange(math.prod(kept)).reshape(kept), x.channel_numbers.shape)
        term = term.mapped(dense(selection(targets, math.prod(kept))))
    if x.axis is None or x.axis in dims:
        return Traced.of(term.aggregated(sparse.csr_array(np.ones((1, term.rows)))), call.shape, None)
    return Traced.of(term, call.shape, x.axis - (not keepdim) * sum(each < x.axis for each in dims))


def _mean(call: Call, x: Traced, **options: Any) -> Traced:
    return scaled(_sum(call, x, **options), math.prod(call.shape) / math.prod(x.shape))


SHAPE_RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["clone", "alias", "detach", "_to_copy"], lambda call, x, **_: x),
    **dict.fromkeys(["view", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze"], _reshape),
    **dict.fromkeys(["slice", "select", "index_select", "split", "split_with_sizes", "unbind"], pick_along),
    "copy": lambda call, x, src, **_: plus(call.shape, src, 0),
    "expand": lambda call, x, **_: x.broadcast(call.shape),
    "permute": _permute,
    "transpose": _transpose,
    "t": _transpose,
    "index": _index,
    "cat": _concatenate,
    "stack": _stack,
    "sum": _sum,
    "mean": _mean,
}
