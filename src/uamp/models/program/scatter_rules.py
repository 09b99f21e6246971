"""ATen's gathers and scatters, which pass messages, as sparse operators."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Int
from scipy import sparse

from uamp.models.program.arithmetic_rules import plus, scaled
from uamp.models.program.maximum_rules import SIGNS, scattered_extreme
from uamp.models.program.traced import Traced, Untraceable, core, resized, selection

Numbers = Int[np.ndarray, " numbers"]


def _gather(x: Traced, dim: int, index: np.ndarray) -> Traced:
    if dim % len(x.shape) != x.axis or resized(index.shape, x.axis, x.matrix.rows) != x.shape:
        raise Untraceable
    return x.with_rows(selection(one_for_each_row(index, dim), x.matrix.rows))


def _scatter(x: Any, dim: int, index: Numbers, source: Any, *, overwrite: bool = False) -> Traced:
    """Row k of `source` goes to row `index[k]` of x."""
    size = x.shape[dim]
    placing = selection(index % size, size).T.tocsr()
    if overwrite:
        if (placed := np.diff(placing.indptr)).max() > 1:
            raise Untraceable("several values that are written to one row")
        x = _along(sparse.diags_array(1.0 - placed, format="csr"), x, dim)
    return plus(x, _along(placing, source, dim))


def _scatter_add(x: Any, dim: int, index: np.ndarray, src: Any) -> Traced:
    if not index.shape == src.shape == resized(x.shape, dim % index.ndim, src.shape[dim]):
        raise Untraceable
    return _scatter(x, dim, one_for_each_row(index, dim), src)


def _scatter_reduce(x: Any, dim: int, index: np.ndarray, src: Any, reduce: str, include_self: bool) -> Any:
    if reduce in SIGNS and index.shape == src.shape:
        return scattered_extreme(x, dim, one_for_each_row(index, dim), src, SIGNS[reduce], include_self)
    if reduce not in ("sum", "mean"):
        raise Untraceable(f"{reduce} aggregation")
    counts = np.bincount(one_for_each_row(index, dim), minlength=x.shape[dim])
    own = 1.0 * (include_self | (counts == 0))
    total = _scatter_add(_along(sparse.diags_array(own, format="csr"), x, dim), dim, index, src)
    return (
        total if reduce == "sum" else _along(sparse.diags_array(1 / (counts + own), format="csr"), total, dim)
    )


def _index_reduce(x: Any, dim: int, index: Numbers, source: Any, **options: Any) -> Any:
    spread = index.reshape(resized((1,) * len(x.shape), dim % len(x.shape), -1))
    return _scatter_reduce(x, dim, np.broadcast_to(spread, source.shape), source, **options)


def _segment_reduce(x: Traced, reduce: str, offsets: Any, axis: int, initial: Any, **_: Any) -> Any:
    if reduce not in ("sum", "mean", *SIGNS) or offsets is None or offsets.ndim > 1 or initial:
        raise Untraceable(f"{reduce} aggregation")
    counts, rows = np.diff(offsets), np.arange(offsets[0], offsets[-1])
    if sign := SIGNS.get(reduce):
        shape = resized(x.shape, axis % len(x.shape), len(counts))
        start = np.broadcast_to(-sign * np.inf if initial is None else 0.0, shape)
        return scattered_extreme(
            start, axis, np.arange(len(counts)).repeat(counts), x, sign, include_self=True
        )
    weights = np.repeat(1 / counts.clip(min=1) if reduce == "mean" else np.ones(len(counts)), counts)
    return _along(
        sparse.csr_array((weights, rows, offsets - offsets[0]), (len(counts), x.shape[axis])), x, axis
    )


def _index_put(x: Any, indices: Sequence[Any], values: Any, accumulate: bool) -> Traced:
    if len(indices) > 1 or indices[0].ndim > 1:
        raise Untraceable
    index = np.flatnonzero(indices[0]) if indices[0].dtype == bool else indices[0]
    shape = resized(x.shape, 0, len(index))
    source = values.broadcast(shape, 0) if isinstance(values, Traced) else np.broadcast_to(values, shape)
    return _scatter(x, 0, index, source, overwrite=not accumulate)


def _along(operator: sparse.csr_array, x: Any, dim: int) -> Any:
    if not isinstance(x, Traced):
        moved = np.moveaxis(x, dim, 0)
        channels = core(moved).shape[1:]
        distinct = np.broadcast_to(core(moved), (len(moved), *channels)).reshape(
            len(moved), math.prod(channels)
        )
        product = (operator @ distinct).reshape(operator.shape[0], *channels)
        return np.moveaxis(np.broadcast_to(product, (len(product), *moved.shape[1:])), 0, dim)
    if x.axis != dim % len(x.shape):
        raise Untraceable("a scatter along the channels")
    return x.with_rows(operator)


def one_for_each_row(index: np.ndarray, dim: int) -> Numbers:
    moved = np.moveaxis(index, dim, 0)
    first = moved[:, *[slice(1)] * (moved.ndim - 1)]
    if not (core(moved) == core(first)).all():
        raise Untraceable("an index that differs by channel")
    return first.ravel()


SCATTER_RULES: dict[str, Callable[..., Any]] = {
    "gather": _gather,
    "scatter_add": _scatter_add,
    "scatter_reduce": _scatter_reduce,
    "index_add": lambda x, dim, index, source, alpha: _scatter(x, dim, index, scaled(source, alpha)),
    "index_reduce": _index_reduce,
    "index_copy": partial(_scatter, overwrite=True),
    "segment_reduce": _segment_reduce,
    "index_put": _index_put,
}
