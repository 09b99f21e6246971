"""How far each hidden unit can move from its noiseless value, and the lines that hold that far.

A unit's linear bounds are built for an eps and a t on a fixed grid. They then hold for every smaller eps and
t, so nodes share them, and each is built when a node first needs it.
"""

from functools import partial

import numpy as np
from jaxtyping import Float, Int

from uamp.certificates.copies import Copies, Level, PerTarget, PerUnit, chunks
from uamp.certificates.disturbance import Disturbance
from uamp.certificates.grid import GridCache, Points, next_on_grid
from uamp.certificates.relaxations import Lines, enclose
from uamp.certificates.substitution import Fall, substitute
from uamp.models.receptive import ReceptiveField
from uamp.models.steps import Activate

UNITS_AT_ONCE = 16  # Of one node. It bounds the memory for wide layers.


class HiddenUnits:
    """The inputs of a field's activations. A `depth` is the position of an activation among the steps."""

    def __init__(self, field: ReceptiveField, disturbance: Disturbance) -> None:
        self.steps, self.disturbance = field.steps, disturbance
        self.activations = {k: s.activation for k, s in enumerate(field.steps) if isinstance(s, Activate)}
        self.centres: dict[int, Float[np.ndarray, "rows width"]] = {}
        self._falls, self._lines = {}, {}
        values = field.inputs
        for depth, step in enumerate(field.steps):
            if depth in self.activations:
                self.centres[depth] = values
                self._falls[depth] = GridCache(len(values), partial(self._build_falls, depth))
                self._lines[depth] = GridCache(len(values), partial(self._build_lines, depth))
            values = step(values)

    def lines(
        self, depth: int, level: Level, eps: PerTarget, largest_t: PerTarget, t: PerUnit, aim: PerUnit
    ) -> Lines:
        """Lines for each copy's t and its target's eps. No t of the target may exceed its `largest_t`."""
        below, above = self._falls_at(depth, next_on_grid(eps, largest_t), level).at(
            level.spread(eps)[:, None], t
        )
        return enclose(self.activations[depth], self.centres[depth][level.rows], below, above, aim)

    def _falls_at(self, depth: int, points: Points, level: Level) -> Fall:
        # Below the first activation nothing is relaxed, so one bound serves every point.
        return Fall(
            *self._falls[depth].read(points if depth > min(self.centres) else np.zeros_like(points), level)
        )

    def _build_lines(
        self, depth: int, points: Points, rows: Int[np.ndarray, " targets"]
    ) -> Float[np.ndarray, "4 targets width"]:
        """For later units' bounds. A lower line matters where its unit falls, an upper where it rises."""
        below, above = self._falls_at(depth, points, Level.of(rows)).at(points[:, :1], points[:, 1:])
        aimed = partial(enclose, self.activations[depth], self.centres[depth][rows], below, above)
        down, up = aimed(-below / 3), aimed(above / 3)
        return np.array(Lines(down.lower_slope, down.lower_gap, up.upper_slope, up.upper_gap))

    def _build_falls(
        self, depth: int, points: Points, rows: Int[np.ndarray, " targets"]
    ) -> Float[np.ndarray, "gap+std+gain signs targets width"]:
        """The fall of each unit, and that of its negative. With no lines below, they are the same."""
        width, below = self.centres[depth].shape[1], [k for k in self.activations if k < depth]
        signs = np.array([1.0, -1.0] if below else [1.0])
        falls = np.empty((3, 2, len(rows), width))
        lanes = len(signs) * min(width, UNITS_AT_ONCE)
        for chunk in chunks(self.steps[:depth], rows, lanes * self.disturbance.threat.widest):
            copies = Copies.of(self.steps[:depth], rows[chunk])
            lines = {k: Lines(*self._lines[k].read(points[chunk], copies.levels[k])) for k in below}
            for first in range(0, width, UNITS_AT_ONCE):
                units = slice(first, first + UNITS_AT_ONCE)
                directions = np.kron(signs[:, None], np.eye(width)[units])
                bound = substitute(copies, np.tile(directions, (len(chunk), 1, 1)), lines)
                fall = np.array(self.disturbance.fall(bound))
                falls[:, :, chunk, units] = fall.reshape(3, len(chunk), len(signs), -1).swapaxes(1, 2)
        return falls
