"""What limits an attacker beside its budget: the entries that it can touch, and the range of the features."""

from numbers import Real
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from uamp._util.checks import finite_array, refuse_entries
from uamp.errors import UampError
from uamp.noise.field import NoiseField

Limits = tuple[ArrayLike, ArrayLike]


class Room(NamedTuple):
    """How far each entry can move down and up."""

    down: Float[np.ndarray, "#sources features"]
    up: Float[np.ndarray, "#sources features"]

    def only(self, rows: Int[np.ndarray, " rows"]) -> "Room":
        return self if len(self.up) == 1 else Room(self.down[rows], self.up[rows])


def room_within(
    limits: Limits, values: Float[np.ndarray, "sources features"], noise: NoiseField, log_probability: float
) -> Room:
    """The way to each limit from wherever the noise has put an entry, but for that probability."""
    low, high = checked_limits(limits)
    if {low.shape, high.shape} - {(), values.shape[1:]}:
        raise UampError(
            f"each of the limits must be one number, or {values.shape[1]} with one for each feature"
        )
    if (outside := (values < low) | (values > high)).any():
        column = outside.any(axis=0).argmax()
        value = values[outside[:, column], column][0]
        raise UampError(f"the features must lie within the limits, but column {column} has {value:g}")
    least, greatest = noise.extremes(log_probability)
    return Room(values + greatest - low, high - values - least)


def checked_limits(limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    try:
        low, high = (np.asarray(each, float) for each in limits)
        if (low <= high).all() and (low < np.inf).all() and (high > -np.inf).all():
            return low, high
    except (TypeError, ValueError):
        pass
    raise UampError(f"limits must be a pair (low, high) with low <= high, not {limits!r:.60}")


def check_attacker(norm: float, mask: ArrayLike | None, limits: Limits | None) -> None:
    check_norm(norm)
    checked_mask(mask)
    ends = checked_limits((-np.inf, np.inf) if limits is None else limits)
    if norm == 0 and not all(np.isfinite(end).all() for end in ends):
        raise UampError(
            "`norm=0` needs finite `limits=`, such as 0 and 1: one entry could otherwise do anything"
        )


def check_norm(norm: object) -> None:
    if not isinstance(norm, Real) or norm not in (0, 1, 2, np.inf):
        raise UampError(f"norm must be 0, 1, 2 or numpy.inf, not {norm!r}")


def checked_mask(mask: ArrayLike | None) -> Bool[np.ndarray, "..."]:
    entries = finite_array(True if mask is None else mask, "mask")
    refuse_entries(entries, (entries != 0) & (entries != 1), "mask", "True or False everywhere")
    return entries == 1


def shaped_mask(
    mask: Bool[np.ndarray, "..."], nodes: int, features: int
) -> Bool[np.ndarray, "#nodes features"]:
    if mask.shape == (nodes,) == (features,) and nodes > 1:
        raise UampError(
            f"a mask of length {nodes} could mean nodes or features here: "
            f"give it the shape ({nodes}, 1) for nodes or (1, {features}) for features"
        )
    if mask.shape not in [(), (nodes,), (features,), (nodes, 1), (1, features), (nodes, features)]:
        raise UampError(
            f"mask has shape {mask.shape}, but these features need ({nodes},) for nodes, "
            f"({features},) for features or ({nodes}, {features}) for entries"
        )
    rows = mask[:, None] if mask.shape == (nodes,) else np.atleast_2d(mask)
    return np.broadcast_to(rows, (len(rows), features))
