"""ATen's views, slices and joins, as operations of a form."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from uamp.models.program.arithmetic_rules import plus, times
from uamp.models.program.array_rules import ARRAY_RULES, REARRANGING
from uamp.models.program.traced import Shape, Traced, Untraceable, resized, selection, shape_of

MOST_FLATTENED = 2_000  # Rows. Each becomes an operation.


def _reshape(x: Traced, shape: Shape) -> Traced:
    """The channels keep their order, as long as the rows stay one axis."""
    if x.axis is None or x.matrix.rows == 1:
        return Traced.of(x.matrix, shape, None)
    before = math.prod(x.shape[: x.axis])
    for axis, size in enumerate(shape):
        if size == x.matrix.rows and math.prod(shape[:axis]) == before:
            return Traced.of(x.matrix, shape, axis)
    if before > 1 or max(shape) < math.prod(shape) or x.matrix.rows > MOST_FLATTENED:
        raise Untraceable("a reshape that mixes rows and channels")
    first, *others = (
        x.matrix.aggregated(selection(row, x.matrix.rows)) for row in np.arange(x.matrix.rows)[:, None]
    )
    return Traced.of(first.beside(*others), shape, None)


def _reshaping(name: str, x: Traced, **operands: Any) -> Traced:
    return _reshape(x, shape_of(REARRANGING[name], x, **operands))


def _permute(x: Traced, dims: Sequence[int]) -> Traced:
    order = [dim % len(x.shape) for dim in dims]
    axis = None if x.axis is None else order.index(x.axis)
    return x.with_channels(x.channel_numbers.transpose(order), tuple(x.shape[k] for k in order), axis)


def _transpose(x: Traced, dim0: int = 0, dim1: int = -1) -> Traced:
    order = list(range(len(x.shape)))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return _permute(x, order)


def _pick(name: str, x: Traced, along: int | None = None, **operands: Any) -> Any:
    """For any operation that only picks entries along one axis. Running it on numbers shows which."""
    dim = (operands["dim"] if along is None else along) % len(x.shape)
    on_rows = dim == x.axis
    numbers = np.arange(x.matrix.rows).reshape(resized((1,) * len(x.shape), dim, -1))
    picked = REARRANGING[name](numbers if on_rows else x.channel_numbers, **operands)

    def part(numbers: np.ndarray) -> Traced:
        dropped = len(x.shape) - numbers.ndim
        if on_rows:
            shape = (*x.shape[:dim], *[numbers.size] * (not dropped), *x.shape[dim + 1 :])
            return Traced.of(
                x.matrix.aggregated(selection(numbers, x.matrix.rows)), shape, None if dropped else dim
            )
        axis = None if x.axis is None else x.axis - dropped * (dim < x.axis)
        return x.with_channels(numbers, resized(numbers.shape, axis, x.matrix.rows), axis)

    return [*map(part, picked)] if isinstance(picked, list) else part(picked)


def _index(x: Traced, indices: Sequence[np.ndarray | None]) -> Traced:
    used = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    if len(used) > 1 or used[0][1].ndim > 1:
        raise Untraceable
    return _pick("index", x, used[0][0], indices=indices)


def _repeat(x: Traced, repeats: Sequence[int]) -> Traced:
    x = _reshape(x, (1,) * (len(repeats) - len(x.shape)) + x.shape)
    for dim, count in enumerate(repeats):
        x = x if count == 1 else _placed(x, dim, np.tile(np.arange(x.shape[dim]), count))
    return x


def _pad(x: Traced, pad: Sequence[int], value: float) -> Traced:
    inside = np.broadcast_to(1.0, x.shape)
    for back, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        dim = len(x.shape) - back
        x, inside = (_padded(each, dim, before, x.shape[dim] + before + after) for each in (x, inside))
    return plus(x, value * (1 - inside))


def _write(name: str, x: Any, src: Any, dim: int, **where: Any) -> Traced:
    """A slice of x gets the values of `src`."""
    dim, size = dim % len(x.shape), x.shape[dim]
    places = np.atleast_1d(REARRANGING[name](np.arange(size), dim=0, **where))
    shape, numbers = resized(x.shape, dim, len(places)), np.full(size, -1)
    numbers[places] = np.arange(len(places))
    src = _reshape(src, shape) if isinstance(src, Traced) else src.reshape(shape)
    kept = (numbers < 0).reshape(resized((1,) * len(x.shape), dim, size))
    return plus(times(x, kept), _placed(src, dim, numbers))


def _concatenate(x: Sequence[Any], dim: int) -> Traced:
    """Each part is padded with zeros to the whole, and they are added."""
    dim %= max(len(part.shape) for part in x)
    parts = [part for part in x if part.shape != (0,) and part.shape[dim]] or x[:1]
    *starts, size = np.cumsum([0, *(part.shape[dim] for part in parts)]).tolist()
    if dim == 1 and all(isinstance(part, Traced) and part.axis == 0 for part in parts):
        return Traced.of(
            parts[0].matrix.beside(*(part.matrix for part in parts[1:])), resized(parts[0].shape, 1, size), 0
        )
    return reduce(plus, (_padded(part, dim, start, size) for part, start in zip(parts, starts, strict=True)))


def _padded(part: Any, dim: int, start: int, size: int) -> Any:
    numbers = np.arange(size) - start
    return _placed(part, dim, np.where((numbers >= 0) & (numbers < part.shape[dim]), numbers, -1))


def _placed(part: Any, dim: int, numbers: np.ndarray) -> Any:
    """Along `dim`, each new entry is the old one of that number, or zero for -1."""

    def taken(values: np.ndarray, fill: int) -> np.ndarray:
        last = [(0, int(k == dim)) for k in range(values.ndim)]
        return np.pad(values, last, constant_values=fill).take(numbers, dim)

    if not isinstance(part, Traced):
        return taken(part, 0)
    if dim == part.axis:
        return part.with_rows(selection(numbers, part.matrix.rows))
    return part.with_channels(
        taken(part.channel_numbers, -1), resized(part.shape, dim, len(numbers)), part.axis
    )


def _stack(x: Sequence[Any], dim: int) -> Traced:
    dim %= len(x[0].shape) + 1

    def unsqueezed(part: Any) -> Any:
        if not isinstance(part, Traced):
            return np.expand_dims(part, dim)
        axis = None if part.axis is None else part.axis + (dim <= part.axis)
        return Traced.of(part.matrix, (*part.shape[:dim], 1, *part.shape[dim:]), axis)

    return _concatenate([*map(unsqueezed, x)], dim)


def _as_matrix(x: Traced) -> Traced:
    """The outputs. A batch of one graph is that graph, and a vector is a column."""
    x = _reshape(x, x.shape[1:]) if len(x.shape) == 3 and x.shape[0] == 1 else x
    x = _reshape(x, (*x.shape, 1, 1)[:2]) if len(x.shape) < 2 else x
    if len(x.shape) > 2 or x.matrix.rows != x.shape[0]:
        raise Untraceable("an output that does not have the rows first")
    return x


def _converted(x: Traced, dtype: str) -> Traced:
    if dtype != "float":
        raise Untraceable
    return x


SHAPE_RULES: dict[str, Callable[..., Any]] = {
    **{name: ARRAY_RULES[name] for name in ("clone", "alias", "detach", "size", "part", "count", "entries")},
    **{name: partial(_reshaping, name) for name in ("view", "_unsafe_view", "squeeze", "unsqueeze")},
    **{
        name: partial(_pick, name)
        for name in ("slice", "select", "index_select", "split", "split_with_sizes", "unbind")
    },
    **{f"{name}_scatter": partial(_write, name) for name in ("slice", "select")},
    "view_as": lambda x, other: _reshape(x, other.shape) if isinstance(x, Traced) else x.reshape(other.shape),
    "matrix": _as_matrix,
    "_to_copy": _converted,
    "copy": lambda x, src: plus(src, np.broadcast_to(0.0, x.shape)),
    "fill": lambda x, value: plus(value, np.broadcast_to(0.0, x.shape)),
    "expand": lambda x, size: x.broadcast(shape_of(REARRANGING["expand"], x, size=size)),
    "permute": _permute,
    "transpose": _transpose,
    "t": _transpose,
    "index": _index,
    "flip": lambda x, dims: reduce(lambda x, dim: _pick("flip", x, dim, dims=[dim]), dims, x),
    "repeat": _repeat,
    "constant_pad_nd": _pad,
    "cat": _concatenate,
    "stack": _stack,
}
