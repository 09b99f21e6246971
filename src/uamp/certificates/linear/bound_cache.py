"""A fixed grid of eps, and a cache for the intermediate bounds that have been built on it."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int

from uamp.models.receptive.subgraphs import PerTarget, SubgraphRows

STEPS_PER_DOUBLING = 4, 12  # For lines alone, and for planes, whose gaps grow faster with eps.
_MANTISSAS = [np.array([0, *np.geomspace(0.5, 1, steps + 1), np.inf]) for steps in STEPS_PER_DOUBLING]

Builder = Callable[[PerTarget, Int[np.ndarray, " targets"]], Float[np.ndarray, "*parts targets width"]]


def next_on_grid(eps: PerTarget, fine: bool = False) -> PerTarget:
    """The first point of the grid that is not below eps. Zero and infinity are points too."""
    (mantissa, exponent), grid = np.frexp(eps), _MANTISSAS[fine]
    return np.ldexp(grid[np.searchsorted(grid[:-1], mantissa)], exponent)


class GridCache:
    """`build(points, rows)`, computed once for each pair of a point and a row."""

    def __init__(self, num_rows: int, build: Builder) -> None:
        self._build = build
        self._points: dict[float, int] = {}
        self._places = np.zeros((0, num_rows), np.int32)  # In `_values`, counted from 1.
        self._values, self._count = np.empty((0, 0)), 0

    def read(self, points: PerTarget, units: SubgraphRows) -> Float[np.ndarray, "*parts rows width"]:
        """For each of the rows, at its target's point."""
        distinct, position = np.unique(points, return_inverse=True)
        point = np.array([self._points.setdefault(key, len(self._points)) for key in distinct])[position]
        self._places = _with_room(self._places, len(self._points))
        keys = units.spread(point) * self._places.shape[1] + units.rows
        missing = np.unique(keys[self._places.take(keys) == 0])
        if missing.size:
            self._add(*np.divmod(missing, self._places.shape[1]))
        return self._values.take(self._places.take(keys) - 1, axis=-2)

    def _add(self, points: Int[np.ndarray, " new"], rows: Int[np.ndarray, " new"]) -> None:
        new = self._build(np.array(list(self._points))[points], rows)
        first, self._count = self._count, self._count + len(rows)
        self._values = _with_room(self._values, self._count) if first else new
        self._values[..., first : self._count, :] = new
        self._places[points, rows] = np.arange(first, self._count) + 1


def _with_room(array: np.ndarray, rows: int) -> np.ndarray:
    """With at least so many rows on its last axis but one. Doubling keeps the copying linear."""
    if rows <= array.shape[-2]:
        return array
    larger = np.zeros((*array.shape[:-2], 2 * rows, array.shape[-1]), array.dtype)
    larger[..., : array.shape[-2], :] = array
    return larger
