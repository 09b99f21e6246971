"""Intermediate bounds: how far each hidden unit can move from its noiseless value.

A unit's linear bounds are built for an eps and a t on a fixed grid. They then hold for every smaller eps and
t. So nodes share them, and each is built when a node first needs it.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from jaxtyping import Float

from uamp.certificates.linear.back_substitution import back_substitute
from uamp.certificates.linear.bound_cache import GridCache, Points, next_on_grid
from uamp.certificates.linear.concretization import ConcreteBound, Disturbance
from uamp.certificates.linear.relaxation import Relaxation, relax
from uamp.models.form.evaluation import Recording
from uamp.models.form.operations import Entrywise
from uamp.models.form.walk import forward
from uamp.models.receptive.chunking import subgraph_chunks
from uamp.models.receptive.field import ReceptiveField, Targets
from uamp.models.receptive.subgraphs import PerTarget, PerUnit, SubgraphRows, Subgraphs

UNITS_AT_ONCE = 16  # Of one node. It bounds the memory for wide layers.


class IntermediateBounds:
    def __init__(self, field: ReceptiveField, disturbance: Disturbance) -> None:
        self.form, self.disturbance, recording = field.form, disturbance, Recording()
        forward(field.form, recording, field.inputs)
        self.centres = recording.pre_activations
        self._fields, self._bounds, self._relaxations = {}, {}, {}
        for op, centre in self.centres.items():
            before = field.form.up_to(*field.form.inputs_of[op])
            self._fields[op] = replace(field, form=before, nodes=np.arange(len(centre)))
            self._bounds[op] = GridCache(len(centre), partial(self._build_bounds, op))
            self._relaxations[op] = GridCache(len(centre), partial(self._build_relaxation, op))

    def relaxation(
        self,
        op: Entrywise,
        units: SubgraphRows,
        eps: PerTarget,
        largest_t: PerTarget,
        t: PerUnit,
        tangent_point: PerUnit,
    ) -> Relaxation:
        """For each unit's own t and its target's eps. No t of the target may exceed its `largest_t`."""
        bounds = self._bounds_at(op, next_on_grid(eps, largest_t), units)
        below, above = bounds.at(units.spread(eps)[:, None], t)
        return relax(op.activation, self.centres[op][units.rows], below, above, tangent_point)

    def _bounds_at(self, op: Entrywise, points: Points, units: SubgraphRows) -> ConcreteBound:
        if not self._fields[op].form.all_of(Entrywise):
            # Nothing is relaxed before the first activation, so one bound serves every t, and often any eps.
            points = np.column_stack([points[:, 0], np.zeros(len(points))])
            points = np.zeros_like(points) if self.disturbance.threat.is_proportional else points
        return ConcreteBound(*self._bounds[op].read(points, units))

    def _build_relaxation(
        self, op: Entrywise, points: Points, rows: Targets
    ) -> Float[np.ndarray, "4 targets width"]:
        """For later units' bounds. A lower line matters where its unit falls, an upper where it rises."""
        below, above = self._bounds_at(op, points, SubgraphRows.of(rows)).at(points[:, :1], points[:, 1:])
        tight_at = partial(relax, op.activation, self.centres[op][rows], below, above)
        down, up = tight_at(-below / 3), tight_at(above / 3)
        return np.array(Relaxation(down.lower_slope, down.lower_gap, up.upper_slope, up.upper_gap))

    def _build_bounds(
        self, op: Entrywise, points: Points, rows: Targets
    ) -> Float[np.ndarray, "3 signs targets width"]:
        """The `ConcreteBound` of each unit and of its negative."""
        field, width = self._fields[op], self.centres[op].shape[1]
        symmetric = self.disturbance.is_symmetric and not field.form.all_of(Entrywise)
        signs = np.array([1.0] if symmetric else [1.0, -1.0])
        bounds = np.empty((3, 2, len(rows), width))
        specs = len(signs) * min(width, UNITS_AT_ONCE)
        for chunk in subgraph_chunks(field, rows, specs * self.disturbance.threat.widest):
            subgraphs = Subgraphs.of(field.form, rows[chunk])
            relaxations = {
                earlier: Relaxation(*self._relaxations[earlier].read(points[chunk], units))
                for earlier, units in subgraphs.units.items()
            }
            for first in range(0, width, UNITS_AT_ONCE):
                channels = slice(first, first + UNITS_AT_ONCE)
                specification = np.tile(np.kron(signs[:, None], np.eye(width)[channels]), (len(chunk), 1, 1))
                linear = back_substitute(subgraphs, specification, relaxations)
                bound = np.array(self.disturbance.concretize(linear, points[chunk, 0]))
                bounds[:, :, chunk, channels] = bound.reshape(3, len(chunk), len(signs), -1).swapaxes(1, 2)
        return bounds
