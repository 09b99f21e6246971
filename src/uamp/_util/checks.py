"""The checks of users' input that several modules share."""

from collections.abc import Collection, Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from uamp._util.runtime import check_memory
from uamp.errors import TooLarge, UampError

MAX_FILE_BYTES = 2_000_000_000


def from_torch_sparse(values: Any) -> Any:
    """A sparse PyTorch tensor as a SciPy array, which checks its indices. Anything else is left as it is."""
    if "sparse" not in str(getattr(values, "layout", "")) or not hasattr(values, "detach"):
        return values
    from scipy import sparse

    listed = values.detach().cpu().to_sparse_coo()
    indices, entries = listed._indices().numpy(), as_array(listed._values())
    # Each entry may be a dense block over the last axes.
    entry, *within = np.indices(entries.shape).reshape(entries.ndim, -1)
    return sparse.coo_array((entries.ravel(), (*indices[:, entry], *within)), shape=tuple(listed.shape))


def as_array(values: Any) -> np.ndarray:
    """Convert to NumPy, also a sparse matrix or a PyTorch tensor (any device, gradients or not)."""
    values = from_torch_sparse(values)
    if hasattr(values, "detach") and hasattr(values, "to_dense"):
        tensor = values.detach().cpu().to_dense()
        return (tensor.double() if tensor.is_floating_point() else tensor).numpy()
    if hasattr(values, "toarray"):
        check_memory(8 * np.prod(values.shape, dtype=float), "a dense copy of this matrix", "reduce it first")
        return values.toarray()
    return np.asarray(values)


def real_array(values: ArrayLike, name: str) -> Float[np.ndarray, "..."]:
    """A float64 copy of `values`, so that the caller's later edits cannot undo a check."""
    try:
        given = as_array(values)
        # A data frame with columns of several types arrives as objects.
        array = given.astype(np.float64, "C", casting="unsafe" if given.dtype == object else "same_kind")
    except TooLarge:
        raise
    except (TypeError, ValueError, OverflowError, RuntimeError, KeyError):
        raise UampError(
            f"{name} must be a rectangular array or list of real numbers, "
            f"and this {type(values).__name__} is not"
        ) from None
    array[np.ma.getmask(values)] = np.nan
    return array


def finite_array(values: ArrayLike, name: str, *, allow_nan: bool = False) -> Float[np.ndarray, "..."]:
    array = real_array(values, name)
    refuse_entries(array, np.isinf(array) if allow_nan else ~np.isfinite(array), name, "finite")
    return array


def per_entry(array: np.ndarray, name: str, shape: tuple[int, int], row: str, column: str) -> np.ndarray:
    """With the shape (1 or rows, columns), from one value, or one for each row, each column or each entry."""
    rows, width = shape
    if array.shape == (rows,) == (width,) and rows > 1:
        raise UampError(
            f"{name} of length {rows} could mean {row}s or {column}s here: "
            f"give it the shape ({rows}, 1) for {row}s or (1, {width}) for {column}s"
        )
    if array.shape not in [(), (rows,), (width,), (rows, 1), (1, width), shape]:
        raise UampError(
            f"{name} has shape {array.shape}, but it needs "
            f"({rows},) for {row}s, ({width},) for {column}s or ({rows}, {width}) for entries"
        )
    shaped = array[:, None] if array.shape == (rows,) else np.atleast_2d(array)
    return np.broadcast_to(shaped, (len(shaped), width))


def finite_matrices(matrices: Iterable[ArrayLike], name: str) -> list[Float[np.ndarray, "..."]]:
    if not np.iterable(matrices):
        raise UampError(f"{name} must be a list of matrices, not a {type(matrices).__name__}")
    return [finite_array(matrix, f"{name}[{index}]") for index, matrix in enumerate(matrices)]


def finite_rows(
    array: np.ndarray, rows: Int[np.ndarray, " rows"], name: str
) -> Float[np.ndarray, "rows ..."]:
    """`finite_array` of `array[rows]`. An error gives the bad entry's index in the whole array."""
    try:
        return finite_array(array[rows], name)
    except UampError:
        whole = np.zeros_like(array)
        whole[rows] = array[rows]
        return finite_array(whole, name)[rows]


def refuse_entries(array: np.ndarray, wrong: np.ndarray, name: str, requirement: str) -> None:
    if wrong.any():
        index = [int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape)]
        entry = f"entry {index}" if index else "it"
        raise UampError(f"{name} must be {requirement}, but {entry} is {array[tuple(index)]:g}")


def node_ids(values: ArrayLike, num_nodes: int, name: str) -> Int[np.ndarray, "..."]:
    ids = finite_array(values, name)
    refuse_entries(ids, ids != np.floor(ids), name, "whole node numbers")
    missing = ids[(ids < 0) | (ids >= num_nodes)]
    if missing.size:
        raise UampError(
            f"{name} name node {missing[0]:.0f}, which does not exist: the nodes are 0 to {num_nodes - 1}"
        )
    return ids.astype(np.int64)


def select_nodes(nodes: ArrayLike | None, num_nodes: int) -> Int[np.ndarray, " selected"]:
    """Node numbers from a list of them, a boolean mask, or None for all."""
    if nodes is None:
        return np.arange(num_nodes)
    ids = np.atleast_1d(finite_array(nodes, "nodes"))
    if as_array(nodes).dtype == bool:
        if ids.shape != (num_nodes,):
            raise UampError(f"a mask of nodes must have shape ({num_nodes},), not {ids.shape}")
        ids = np.flatnonzero(ids)
    elif len(ids) == num_nodes > 2 and np.isin(ids, (0, 1)).all():
        raise UampError("nodes has a 0 or 1 for each node: make it boolean to use it as a mask")
    if ids.ndim != 1 or ids.size == 0:
        raise UampError(f"nodes must be a flat list of at least one node, but its shape is {ids.shape}")
    return node_ids(ids, num_nodes, "nodes")


def check_count(value: object, name: str, minimum: int) -> None:
    if not isinstance(value, Integral) or int(value) < minimum:
        raise UampError(f"{name} must be a whole number of at least {minimum}, not {value!r}")


def check_delta(delta: object, name: str = "delta") -> None:
    if not isinstance(delta, Real) or not 0 < float(delta) < 1:
        raise UampError(f"{name} must lie strictly between 0 and 1, not {delta!r}")


def nonnegative_number(value: ArrayLike, name: str) -> float:
    number = finite_array(value, name)
    if number.ndim or number < 0:
        raise UampError(f"{name} must be one number, zero or larger, not {value!r}")
    return float(number)


def check_positive(value: ArrayLike, name: str) -> None:
    if nonnegative_number(value, name) == 0:
        raise UampError(f"{name} must be positive")


def check_choice(value: object, choices: Collection[str], kind: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise UampError(f"unknown {kind} {value!r}: choose from {', '.join(choices)}")


def listed_names(names: object) -> list[str]:
    """The names in a list, or in a comma-separated string."""
    listed = names.split(",") if isinstance(names, str) else names if np.iterable(names) else [names]
    return [text for name in listed if (text := str(name).strip())]


def check_file(path: Path, role: str) -> None:
    if path.is_dir() or not path.exists():
        raise UampError(f"there is no {role} file {path}" + (": it is a folder" if path.is_dir() else ""))
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise UampError(f"{path} has {size / 1e9:,.1f} GB, and the limit is {MAX_FILE_BYTES / 1e9:g} GB")


def check_no_overflow(name: str, *arrays: np.ndarray) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise UampError(f"{name} overflow: scale down the features, the noise or the weights")
