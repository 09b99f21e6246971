"""Enclose the inputs of an operation, and make its planes from that."""

from dataclasses import replace

import numpy as np

from uamp.certificates.linear.back_substitution import Planes, Substitution
from uamp.certificates.linear.concretization import Disturbance
from uamp.certificates.linear.planes.attention import attention_planes, centred_scores, overlaps
from uamp.certificates.linear.planes.enclosure import Box, Enclosure, Probe, Relaxed
from uamp.certificates.linear.planes.maximum import maximum_planes
from uamp.certificates.linear.planes.normalisation import directions, normalisation_planes
from uamp.certificates.linear.planes.product import product_planes
from uamp.errors import UampError
from uamp.models.form.dag import Form
from uamp.models.form.groups import Groups
from uamp.models.form.operations import (
    Aggregate,
    Attention,
    Entrywise,
    LinearMap,
    Maximum,
    Normalise,
    Operation,
    Product,
    Scale,
)
from uamp.models.form.walk import Rules, rule_for
from uamp.models.receptive.field import ReceptiveField
from uamp.models.receptive.subgraphs import PerTarget, PerUnit, SubgraphRows, Subgraphs

WIDEST_ELLIPSOID = 256  # A wider one would cost more than the whole proof.

Points = tuple[PerUnit, ...] | None
"""The changes of an operation's inputs at which its planes should be tight. None if they are not known."""


class PlaneBuilder:
    def __init__(
        self,
        field: ReceptiveField,
        centres: dict[Operation, tuple[PerUnit, ...]],
        disturbance: Disturbance,
        relaxed: Relaxed,
    ) -> None:
        if centres and (disturbance.is_random or disturbance.mean is not None):
            raise UampError(
                f"`linear` has no bound for the operation {type(next(iter(centres))).__name__} under noise: "
                'certify with `method="sampled"`, or leave the noise out'
            )
        self.field, self.centres, self._problem = field, centres, (disturbance, relaxed)
        self.probes: dict[tuple[Operation, int], Probe] = {}
        self.overlaps: dict[Operation, np.ndarray] = {}
        for op, inputs in centres.items():
            before = [field.form.up_to(each) for each in field.form.inputs_of[op]]
            probed = [(form, x.shape, 0) for form, x in zip(before, inputs, strict=True)]
            if isinstance(op, Normalise):
                along = (
                    before[0].then(Scale(directions(*inputs))).then(LinearMap(np.ones((probed[0][1][1], 1))))
                )
                probed = [(*probed[0][:2], 1), (along, (len(inputs[0]), 1), 0)]
            elif isinstance(op, Attention):
                scores = centred_scores(before[0], op.scores, inputs[0])
                probed = [(scores, (len(op.scores.members), op.heads), 0), (*probed[1][:2], op.heads)]
            for k, (form, shape, blocks) in enumerate(probed):
                has_ellipsoids = disturbance.threat.norm == 2 and shape[1] <= WIDEST_ELLIPSOID * blocks
                own = replace(field, form=form)
                self.probes[op, k] = Probe.of(own, shape, blocks * has_ellipsoids, *self._problem)
            if isinstance(op, Attention) and self.probes[op, 1].blocks and before[1].is_linear:
                self.overlaps[op] = overlaps(before[1], op.values, len(field.inputs))

    def planes(self, op: Operation, subgraphs: Subgraphs, eps: PerTarget, points: Points = None) -> Planes:
        """For one of the subgraphs' operations. They hold up to each target's eps."""
        rules = _Relaxing(self, subgraphs, op, eps)
        return Planes(rules.centres, rule_for(op, rules)(op, points), rules.unbounded)


class _Relaxing(Rules):
    analysis = "the method linear"

    def __init__(self, builder: PlaneBuilder, subgraphs: Subgraphs, op: Operation, eps: PerTarget) -> None:
        self._builder, self._original, self._eps = builder, subgraphs.original[op], eps
        self._units, self._operands = subgraphs.units[op], subgraphs.operands[op]
        whole = builder.centres[self._original]
        self.centres = tuple(x[own.rows] for x, own in zip(whole, self._operands, strict=True))
        self.unbounded = np.zeros(len(self._units.rows), bool)

    def product(self, op: Product, points: Points) -> Substitution:
        return product_planes(self.centres, (self._box(0), self._box(1)), points)

    def maximum(self, op: Maximum, points: Points) -> Substitution:
        return maximum_planes(
            op.groups, self.centres[0], self._box(0, op.groups), points[0] if points else None
        )

    def normalise(self, op: Normalise, points: Points) -> Substitution:
        whole, own = (self._enclosure(k, self._units) for k in range(2))
        (x,), lost = self.centres, self.unbounded[:, None] & (op.divisor(np.zeros(1)) == 0)
        # An unbounded row may reach zero. Without a least divisor, it counts as being there.
        return normalisation_planes(op, np.where(lost, 0, x), whole, own.box, points[0] if points else None)

    def attention(self, op: Attention, points: Points) -> Substitution:
        groups, units = op.scores, self._units
        if not len(groups.members):
            return lambda c: (
                [np.zeros((len(x), c.shape[1], x.shape[1])) for x in self.centres],
                0 * c[..., 0],
            )
        moved = self._original.scores.starts[units.rows] - groups.starts[:-1]
        entries = SubgraphRows(
            np.arange(len(groups.members)) + moved[groups.owners], groups.starts[units.starts]
        )
        scores = self._enclosure(0, entries, replace(groups, members=np.arange(len(groups.members))))
        values = self._enclosure(1, self._operands[1], op.values)
        overlap = self._builder.overlaps.get(self._original)
        return attention_planes(
            op, self.centres, scores.box, values, None if overlap is None else overlap[entries.rows], points
        )

    def _enclosure(self, probe: int, rows: SubgraphRows, groups: Groups | None = None) -> Enclosure:
        """`groups` has the rows that each row of the operation's value reads, unless that is its own."""
        enclosure, unbounded = self._builder.probes[self._original, probe].read(
            rows.rows, rows.spread(self._eps)
        )
        self.unbounded |= unbounded if groups is None else groups.total(1.0 * unbounded[groups.members]) > 0
        return enclosure

    def _box(self, operand: int, groups: Groups | None = None) -> Box:
        form, centre = self._builder.field.form, self.centres[operand]
        least, most = _image(form, form.inputs_of[self._original][operand])
        known = Box((centre - least).clip(min=0), (most - centre).clip(min=0))
        return self._enclosure(operand, self._operands[operand], groups).box.within(known)


def _image(form: Form, value: Operation) -> tuple[float, float]:
    """Lines leave an activation's range. Its values do not, nor do rows that are picked from them."""
    while isinstance(value, Aggregate):
        if (np.diff(value.operator.indptr) != 1).any() or (value.operator.data != 1).any():
            break
        (value,) = form.inputs_of[value]
    return value.activation.image if isinstance(value, Entrywise) else (-np.inf, np.inf)
