"""Intermediate bounds: how far each hidden unit can move from its noiseless value.

A unit's linear bounds are built for an eps on a fixed grid, and then hold for every smaller one. So nodes
share them, and each is built when a node first needs it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from jaxtyping import Float

from uamp._kernels.threads import in_order
from uamp.activations.base import Activation
from uamp.certificates.linear.back_substitution import Relaxations, back_substitute
from uamp.certificates.linear.bound_cache import GridCache, next_on_grid
from uamp.certificates.linear.concretization import ConcreteBound, Disturbance
from uamp.certificates.linear.failure_budget import Cut, FailureBudget
from uamp.certificates.linear.first_hop import FirstHop
from uamp.certificates.linear.planes.builder import PlaneBuilder
from uamp.certificates.linear.relaxation import Relaxation, Violation, relax, relu_leak
from uamp.certificates.linear.violation import violation
from uamp.models.form.evaluation import Recording
from uamp.models.form.operations import Entrywise
from uamp.models.form.walk import forward
from uamp.models.receptive.chunking import most_at_once, subgraph_chunks
from uamp.models.receptive.field import ReceptiveField, Targets
from uamp.models.receptive.subgraphs import PerTarget, PerUnit, SubgraphRows, Subgraphs

UNITS_AT_ONCE = 16  # Of one node. It bounds the memory for wide layers.
# Noise passes each end of a unit's interval with so much of delta. Any values are valid.
RELU_SHARE, SMOOTH_SHARE = 0.2, 0.06

Ends = Float[np.ndarray, "signs parts rows width"]
"""The `ConcreteBound` of each unit and of its negative."""
Bounder = Callable[[Float[np.ndarray, "specs width"]], Float[np.ndarray, "parts targets specs"]]
"""From linear functions of the subgraphs' output to their `ConcreteBound`. It is safe on threads."""


@dataclass(frozen=True, eq=False)
class Intervals:
    """The inputs of one activation. `ends` bound how far each falls, and how far it rises."""

    activation: Activation
    centre: PerUnit
    ends: tuple[ConcreteBound, ConcreteBound]
    eps: Float[np.ndarray, "rows 1"]
    cut: Cut

    @cached_property
    def reach(self) -> tuple[PerUnit, PerUnit]:
        """Below the centre, and above it."""
        below, above = (end.at(self.eps, self.cut.t) for end in self.ends)
        return below, above

    @property
    def interval(self) -> tuple[PerUnit, PerUnit]:
        return self.centre - self.reach[0], self.centre + self.reach[1]

    def relaxation(self, tangent_point: PerUnit) -> Relaxation:
        return relax(self.activation, self.centre, *self.reach, tangent_point)

    def violation(self, lines: Relaxation) -> Violation:
        return violation(self.activation, lines, self.interval, self.ends, self.cut)


class IntermediateBounds:
    def __init__(
        self,
        field: ReceptiveField,
        disturbance: Disturbance,
        delta: float,
        relu_share: float = RELU_SHARE,
        threads: int = 1,
    ) -> None:
        self.form, self.disturbance, recording = field.form, disturbance, Recording()
        self.budget, self._relu_share = FailureBudget(delta, disturbance.tail), relu_share
        self._threads = threads
        forward(field.form, recording, field.inputs)
        self.centres = recording.pre_activations
        self.others = PlaneBuilder(field, recording.operands, disturbance, lambda *at: self._relaxed(*at)[0])
        self._fields, self._bounds, self._relaxations = {}, {}, {}
        for op, centre in self.centres.items():
            before = field.form.up_to(*field.form.inputs_of[op])
            self._fields[op] = replace(field, form=before, nodes=np.arange(len(centre)))
            self._bounds[op] = GridCache(len(centre), partial(self._build_bounds, op))
            self._relaxations[op] = GridCache(len(centre), partial(self._build_relaxation, op))

    def intervals(self, op: Entrywise, units: SubgraphRows, eps: PerTarget) -> Intervals:
        """For each unit, at its target's eps."""
        falls, rises = self._ends(op, units, eps)
        ends, centre = (ConcreteBound(*falls), ConcreteBound(*rises)), self.centres[op][units.rows]
        cut = self.budget.cut(SMOOTH_SHARE if relu_leak(op.activation) is None else self._relu_share)
        return Intervals(op.activation, centre, ends, units.spread(eps)[:, None], cut)

    def lines(
        self, op: Entrywise, units: SubgraphRows, eps: PerTarget, tangent_point: PerUnit
    ) -> tuple[Relaxation, Violation | None]:
        intervals = self.intervals(op, units, eps)
        lines = intervals.relaxation(tangent_point)
        return lines, intervals.violation(lines) if self.disturbance.is_random else None

    def _ends(self, op: Entrywise, units: SubgraphRows, eps: PerTarget) -> Ends:
        # Nothing is relaxed before the first activation, so one bound often serves every eps.
        any_eps = self.disturbance.threat.is_proportional and self._fields[op].form.is_linear
        points = np.zeros_like(eps) if any_eps else next_on_grid(eps, fine=bool(self.others.centres))
        return self._bounds[op].read(points, units)

    def _build_relaxation(
        self, op: Entrywise, points: PerTarget, rows: Targets
    ) -> Float[np.ndarray, "parts targets width"]:
        """For later units' bounds. A lower line matters where its unit falls, an upper where it rises."""
        intervals = self.intervals(op, SubgraphRows.of(rows), points)
        down, up = intervals.relaxation(-intervals.reach[0] / 3), intervals.relaxation(intervals.reach[1] / 3)
        lines = Relaxation(down.lower_slope, down.lower_gap, up.upper_slope, up.upper_gap)
        return np.concatenate([lines, *(intervals.violation(lines) if self.disturbance.is_random else ())])

    def _build_bounds(self, op: Entrywise, points: PerTarget, rows: Targets) -> Ends:
        field, width = self._fields[op], self.centres[op].shape[1]
        symmetric = self.disturbance.is_symmetric and field.form.is_linear
        signs = np.array([1.0] if symmetric else [1.0, -1.0])
        bounds = np.empty((2, len(ConcreteBound._fields), len(rows), width))
        values = self._threads * len(signs) * self.disturbance.threat.widest
        step = min(width, UNITS_AT_ONCE, most_at_once(field, rows, values))
        slices = [slice(first, first + step) for first in range(0, width, step)]
        work = [np.kron(signs[:, None], units) for units in np.split(np.eye(width), range(step, width, step))]
        for chunk in subgraph_chunks(field, rows, step * values):
            bound = self._bounder(Subgraphs.of(field.form, rows[chunk]), points[chunk])
            for channels, found in zip(
                slices, in_order(bound, work, min(self._threads, len(work))), strict=True
            ):
                bounds[:, :, chunk, channels] = np.moveaxis(
                    found.reshape(*found.shape[:2], len(signs), -1), 2, 0
                )
        return bounds

    def _bounder(self, subgraphs: Subgraphs, points: PerTarget) -> Bounder:
        return self.bounder(subgraphs, points, *self._relaxed(subgraphs, points))

    def _relaxed(
        self, subgraphs: Subgraphs, points: PerTarget
    ) -> tuple[Relaxations, dict[Entrywise, Violation]]:
        relaxations = {
            op: self.others.planes(op, subgraphs, points) for op in subgraphs.form.beyond_activations
        }
        lines, violations = {}, {}
        for earlier in subgraphs.form.activations:
            stored = self._relaxations[earlier].read(points, subgraphs.units[earlier])
            lines[earlier] = Relaxation(*stored[:4])
            if self.disturbance.is_random:
                violations[earlier] = stored[4:].reshape(2, 2, *stored.shape[1:])
        return relaxations | lines, violations

    def bounder(
        self,
        subgraphs: Subgraphs,
        eps: PerTarget,
        relaxations: Relaxations,
        violations: Mapping[Entrywise, Violation | None],
    ) -> Bounder:
        hop = FirstHop.of(subgraphs, self.disturbance)

        def bound(rows: Float[np.ndarray, "specs width"]) -> Float[np.ndarray, "parts targets specs"]:
            specification = np.tile(rows, (len(eps), 1, 1))
            linear = back_substitute(hop.rest if hop else subgraphs, specification, relaxations, violations)
            return np.array(hop.concretize(linear) if hop else self.disturbance.concretize(linear, eps))

        return bound
