"""Bounds on all hidden units from norms that are carried forwards. See docs/methods/certificates.md."""

from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from uamp._util.arithmetic import ratio
from uamp._util.checks import check_no_overflow
from uamp.certificates.linear.concretization import Disturbance
from uamp.certificates.linear.intermediate_bounds import Ends, IntermediateBounds
from uamp.certificates.linear.relaxation import Relaxation, Violation
from uamp.certificates.linear.work import follows_paths, substituted_rows
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import Magnitudes, Signal
from uamp.models.form.operations import Aggregate, Entrywise, LinearMap, Operation, Scale
from uamp.models.form.walk import Rules, forward
from uamp.models.receptive.field import ReceptiveField
from uamp.models.receptive.subgraphs import PerTarget, PerUnit, SubgraphRows
from uamp.specification.sparse_threat import SparseThreat

BLOCK_VALUES = 2**16  # So many units are relaxed at once, so that the temporary arrays stay in the cache.
SOURCES_AT_ONCE = 32

PerRow = Float[np.ndarray, " rows"]
Sizes = Callable[[Int[np.ndarray, " rows"]], Float[np.ndarray, "rows #width"]]


class NormBounds(IntermediateBounds):
    """For the field of one node. Only the rows that matter most get bounds by back-substitution."""

    def __init__(
        self, field: ReceptiveField, disturbance: Disturbance, delta: float, threads: int = 1
    ) -> None:
        super().__init__(field, disturbance, delta, threads=threads)
        self._substituted = substituted_rows(field, disturbance.threat.is_proportional)
        self._rough: dict[Entrywise, Callable[[np.ndarray], Ends]] = {}
        if not self.centres:
            return
        rows, width = field.inputs.shape
        self._dual_norms = _dual_norms(field.form, disturbance, rows)
        self._stds = _lengths(field.form, _variances(disturbance) * np.ones(rows), None)
        losses = np.zeros((rows, 3, width))
        if disturbance.mean is not None:
            losses[:, 0] = np.abs(disturbance.mean)
        forward(field.form, Magnitudes(self._through_lines), losses, until=field.form.activations[-1])

    def _through_lines(self, op: Entrywise, losses: Signal) -> Signal:
        """The gap, and the excess's mean and root mean square, under the noise alone."""
        count, _, width = losses.shape
        self._rough[op] = self._rough_ends(op, losses if losses.any() else np.broadcast_to(0.0, losses.shape))
        if op is self.form.activations[-1] or (not self.disturbance.is_random and not losses.any()):
            return losses
        units = SubgraphRows(np.arange(count), np.array([0, count]))
        lines, violation = self.lines(op, units, np.zeros(1), np.zeros((count, width)))
        out = losses * np.maximum(np.abs(lines.lower_slope), np.abs(lines.upper_slope))[:, None]
        out[:, 0] += np.maximum(lines.lower_gap, lines.upper_gap)
        if violation is not None:
            out[:, 1:] += violation.max(axis=0).swapaxes(0, 1)
        return out

    def _rough_ends(self, op: Entrywise, losses: Signal) -> Callable[[np.ndarray], Ends]:
        count, _, width = losses.shape
        before = self._fields[op].form
        plain = before.is_chain and len(before.hops) <= 1 and not before.all_of(Scale)
        if before.is_linear and not (plain and self.disturbance.row_weights is not None):
            # Norms would not be exact for this first activation, and one backward pass serves every eps.
            exact = self._build_bounds(op, np.zeros(count), np.arange(count))
            return lambda rows: exact[:, :, rows]

        def ends(rows: np.ndarray) -> Ends:
            out, (gap, *excess) = np.empty((2, 5, len(rows), width)), losses[rows].swapaxes(0, 1)
            for k, part in enumerate([gap, self._stds[op](rows), self._dual_norms[op](rows), *excess]):
                out[:, k] = part
            check_no_overflow("the bounds", out[0])
            return out

        return ends

    def _ends(self, op: Entrywise, units: SubgraphRows, eps: PerTarget) -> Ends:
        chosen = self._substituted[op][units.rows]
        ends = self._rough[op](units.rows)
        if chosen.any():
            ends[:, :, chosen] = super()._ends(
                op, SubgraphRows.of(units.rows[chosen]), units.spread(eps)[chosen]
            )
        return ends

    def lines(
        self, op: Entrywise, units: SubgraphRows, eps: PerTarget, tangent_point: PerUnit
    ) -> tuple[Relaxation, Violation | None]:
        shape, step = tangent_point.shape, max(1, BLOCK_VALUES // tangent_point.shape[1])
        lines = np.empty((4, *shape))
        violation = np.empty((2, 2, *shape)) if self.disturbance.is_random else None
        for block in (slice(first, first + step) for first in range(0, shape[0], step)):
            rows = SubgraphRows.of(units.rows[block])
            lines[:, block], crossed = super().lines(
                op, rows, eps.repeat(len(rows.rows)), tangent_point[block]
            )
            if violation is not None:
                violation[:, :, block] = crossed
        return Relaxation(*lines), violation


class Gram(NamedTuple):
    """Bounds on a value's Jacobian J, for any slopes that the activations can have.

    `J J'` is at most `diag(joint) kron W'W`, and one row's block of it is at most `own * W'W`.
    """

    joint: PerRow
    own: PerRow
    weight: Float[np.ndarray, "coordinates width"] | None
    """W, or None for the identity."""

    def lengths(self, rows: Int[np.ndarray, " rows"]) -> Float[np.ndarray, "rows #width"]:
        """Of the units' gradients."""
        return np.outer(np.sqrt(self.own[rows]), _column_lengths(self.weight))

    def scaled(self, factor: PerRow | float) -> "Gram":
        """After each entry is multiplied by a number of its own, of at most that size."""
        square = (factor * (1 if self.weight is None else np.linalg.norm(self.weight, 2))) ** 2
        return Gram(square * self.joint, square * self.own, None)


class _Grams(Rules):
    analysis = "bounds from norms"

    bias = Rules.unchanged

    def __init__(self) -> None:
        self.lengths: dict[Entrywise, Sizes] = {}

    def aggregate(self, op: Aggregate, x: Gram) -> Gram:
        hop = abs(op.operator)
        test = np.sqrt(1.0 + np.diff(hop.indptr))  # For Schur's test, any positive numbers are valid.
        own = np.minimum(hop.power(2) @ x.joint, (hop @ np.sqrt(x.own)) ** 2)
        return Gram(hop @ (x.joint * (test @ hop)) / test, own, x.weight)

    def linear_map(self, op: LinearMap, x: Gram) -> Gram:
        return x._replace(weight=op.weight if x.weight is None else x.weight @ op.weight)

    def scale(self, op: Scale, x: Gram) -> Gram:
        return x.scaled(np.abs(op.factor).max(axis=1))

    def sum(self, op: Operation, *terms: Gram) -> Gram:
        joint, own = np.array([term.scaled(1)[:2] for term in terms]).swapaxes(0, 1)
        sizes = np.sqrt(joint.mean(axis=1))
        return Gram(ratio(sizes.sum(), sizes) @ joint, np.sqrt(own).sum(axis=0) ** 2, None)

    concatenate = sum

    def entrywise(self, op: Entrywise, x: Gram) -> Gram:
        self.lengths[op] = x.lengths
        return x.scaled(op.activation.lipschitz)


class Reach(NamedTuple):
    """A row's change is `y @ weight`, where the length of y is at most `paths @` the sources' lengths."""

    paths: Float[np.ndarray, "rows sources"]
    weight: Float[np.ndarray, "coordinates width"] | None

    def plain(self) -> Float[np.ndarray, "rows sources"]:
        """The same for the length of the change itself."""
        return self.paths if self.weight is None else self.paths * np.linalg.norm(self.weight, 2)


class _Paths(Rules):
    """Unlike a `Gram`, it sees how each hop thins a change out. It takes a pass for each source."""

    analysis = "bounds from norms"

    bias = Rules.unchanged

    def __init__(self) -> None:
        self.squares: dict[Entrywise, Float[np.ndarray, "rows #width"]] = defaultdict(float)  # type: ignore[arg-type]

    def aggregate(self, op: Aggregate, x: Reach) -> Reach:
        return Reach(abs(op.operator) @ x.paths, x.weight)

    linear_map = _Grams.linear_map

    def scale(self, op: Scale, x: Reach) -> Reach:
        return Reach(np.abs(op.factor).max(axis=1, keepdims=True) * x.plain(), None)

    def sum(self, op: Operation, *terms: Reach) -> Reach:
        return Reach(reduce(np.add, map(Reach.plain, terms)), None)

    concatenate = sum

    def entrywise(self, op: Entrywise, x: Reach) -> Reach:
        self.squares[op] += np.outer(np.vecdot(x.paths, x.paths), _column_lengths(x.weight) ** 2)
        return Reach(op.activation.lipschitz * x.plain(), None)


def _column_lengths(weight: np.ndarray | None) -> Float[np.ndarray, " #width"]:
    return np.ones(1) if weight is None else np.linalg.norm(weight, axis=0)


def _lengths(form: Form, squares: PerRow, weight: np.ndarray | None) -> dict[Entrywise, Sizes]:
    """Of the units' gradients, once each row of the input is scaled by the root of its entry in `squares`."""
    last, sources = form.activations[-1], np.flatnonzero(squares)
    forward(form, grams := _Grams(), Gram(squares, squares, weight), until=last)
    if not follows_paths(form, len(sources)):
        return grams.lengths
    paths = _Paths()
    for block in np.split(sources, range(SOURCES_AT_ONCE, len(sources), SOURCES_AT_ONCE)):
        start = np.zeros((len(squares), len(block)))
        start[block, np.arange(len(block))] = np.sqrt(squares[block])
        forward(form, paths, Reach(start, weight), until=last)
    return {
        op: np.minimum(np.sqrt(found), grams.lengths[op](np.arange(len(found)))).__getitem__
        for op, found in paths.squares.items()
    }


def _variances(disturbance: Disturbance) -> Float[np.ndarray, " #rows"]:
    """The noise's covariance is at most that of independent entries with these, one for each row."""
    cov, coupling = disturbance.cov, disturbance.coupling
    largest = (cov if cov.ndim == 2 else np.linalg.eigvalsh(cov)).max(axis=1).clip(min=0)
    return largest if coupling is None else largest * np.abs(coupling).sum(axis=1)


def _dual_norms(form: Form, disturbance: Disturbance, rows: int) -> dict[Entrywise, Sizes]:
    """How far a perturbation of size 1 can move each unit, from any input."""
    threat = disturbance.threat
    reach = np.maximum(*threat.room).clip(min=0) if isinstance(threat, SparseThreat) else 1.0 * threat.allowed
    if threat.norm < np.inf:
        largest = reach.max(axis=1) if threat.norm == 0 else reach.any(axis=1)
        return _lengths(form, (largest * np.ones(rows)) ** 2, threat.weight)
    found: dict[Entrywise, Sizes] = {}

    def through_activation(op: Entrywise, x: Signal) -> Signal:
        found[op] = x.__getitem__
        return op.activation.lipschitz * x

    start = reach if threat.weight is None else reach @ np.abs(threat.weight)
    forward(form, Magnitudes(through_activation), start * np.ones((rows, 1)), until=form.activations[-1])
    return found
