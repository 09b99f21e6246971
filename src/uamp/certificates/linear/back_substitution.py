"""Back-substitution (CROWN; Zhang et al., 2018): bound linear functions of a value by ones of the input.

Every quantity is a change from its value on the noiseless input, so biases drop out.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from uamp._kernels.jit import compiled
from uamp._util.arithmetic import ratio
from uamp.certificates.linear.relaxation import Violation
from uamp.models.form.evaluation import Evaluation, Gradient, Tangent
from uamp.models.form.operations import Entrywise, Operation
from uamp.models.form.walk import backward, forward, rule_for
from uamp.models.receptive.subgraphs import PerSpec, PerUnit, SpecVectors, SubgraphRows, Subgraphs

Substitution = Callable[[SpecVectors], tuple[list[SpecVectors], Float[np.ndarray, "rows specs"]]]
"""From the coefficients of an operation's value to those of its inputs, and each row's gap."""
Relaxations = Mapping[Operation, Any]
"""A `Relaxation` for each activation, and `Planes` for each other operation that is not linear."""


class Planes(NamedTuple):
    """The relaxation of an operation that ties entries together. It depends on the coefficients."""

    centres: tuple[PerUnit, ...]
    substitute: Substitution
    unbounded: Bool[np.ndarray, " rows"]
    """For these, it does not hold."""


@dataclass(frozen=True, eq=False)
class LinearBound:
    """Each row of the specification changes by at least `direction . (change of the inputs) - gap - R`.

    The excess R is zero as long as every activation's input stays in the interval of its relaxation.
    """

    subgraphs: Subgraphs
    relaxations: Relaxations
    direction: SpecVectors
    gap: PerSpec
    excess: Float[np.ndarray, "mean+rms targets specs"]
    coefficients: Mapping[Operation, SpecVectors]
    """Of each relaxed operation's outputs. At an activation, a positive one took the lower line."""

    def worst_cases(
        self, change: SpecVectors, spec: Int[np.ndarray, " targets"]
    ) -> dict[Operation, tuple[PerUnit, ...]]:
        """Where one change of the inputs takes each operand, along the lines that one row took."""
        found: dict[Operation, tuple[PerUnit, ...]] = {}

        def along_lines(op: Entrywise, change: SpecVectors) -> SpecVectors:
            lines = self.relaxations[op]
            coefficient = self.subgraphs.units[op].pick(self.coefficients[op], spec)[:, 0]
            slope = np.where(coefficient > 0, lines.lower_slope, lines.upper_slope)
            offset = np.where(coefficient > 0, -lines.lower_gap, lines.upper_gap)
            found[op] = (change[:, 0],)
            return (slope * change[:, 0] + offset)[:, None]

        def along_planes(op: Operation, *changes: SpecVectors) -> SpecVectors:
            """The true change, moved against the coefficients until it lies on the planes."""
            planes, units, value = self.relaxations[op], self.subgraphs.units[op], rule_for(op, Evaluation())
            found[op], c = tuple(each[:, 0] for each in changes), units.pick(self.coefficients[op], spec)
            sent, gaps = planes.substitute(c)
            with np.errstate(over="ignore", invalid="ignore"):
                moved = (value(op, *map(np.add, planes.centres, found[op])) - value(op, *planes.centres))[
                    :, None
                ]
                linear = sum(map(SubgraphRows.dot, self.subgraphs.operands[op], sent, changes))
                share = 1 + ratio(units.dot(c, moved) - linear, units.total(gaps)[:, None])
                moved -= c * ratio(units.spread(share) * gaps, np.vecdot(c, c))[..., None]
            return np.where(np.abs(moved) < 1e100, moved, 0)

        form = self.subgraphs.form
        for last in form.nonlinear[-1:]:
            forward(form, _Moving(along_lines, along_planes), change, until=last)
        return found


@dataclass
class _BeyondActivations:
    through_other: Callable[..., Any]

    def attention(self, op: Operation, *values: SpecVectors) -> Any:
        return self.through_other(op, *values)

    normalise = maximum = product = attention


@dataclass
class _Moving(_BeyondActivations, Tangent): ...


@dataclass
class _Substituting(_BeyondActivations, Gradient): ...


def back_substitute(
    subgraphs: Subgraphs,
    specification: SpecVectors,
    relaxations: Relaxations,
    violations: Mapping[Entrywise, Violation | None],
) -> LinearBound:
    """Bound `specification . output` from below. It is a backward pass, with lines for the activations."""
    losses = np.zeros((3, *specification.shape[:2]))
    coefficients: dict[Operation, SpecVectors] = {}

    def substitute_lines(op: Entrywise, direction: SpecVectors) -> SpecVectors:
        coefficients[op], lines = np.ascontiguousarray(direction), relaxations[op]
        starts = subgraphs.units[op].starts
        _add_losses(coefficients[op], lines.lower_gap, lines.upper_gap, starts, losses[0])
        # Means add up, and by Minkowski's inequality the root mean squares do at most.
        violation = violations.get(op)
        for part, (lower, upper) in enumerate(() if violation is None else violation.swapaxes(0, 1), 1):
            _add_losses(coefficients[op], lower, upper, starts, losses[part])
        return _take_lines(coefficients[op], lines.lower_slope, lines.upper_slope)

    def substitute_planes(op: Operation, direction: SpecVectors) -> SpecVectors | list[SpecVectors]:
        coefficients[op], planes = direction, relaxations[op]
        sent, gaps = planes.substitute(direction)
        if planes.unbounded.any():
            gaps = np.where(planes.unbounded[:, None] & direction.any(axis=2), np.inf, gaps)
        losses[0] += np.add.reduceat(gaps, subgraphs.units[op].starts[:-1])
        return sent if op.joins else sent[0]

    direction = backward(subgraphs.form, _Substituting(substitute_lines, substitute_planes), specification)
    return LinearBound(subgraphs, relaxations, direction, losses[0], losses[1:], coefficients)


@compiled
def _take_lines(coefficients: SpecVectors, lower: PerUnit, upper: PerUnit) -> SpecVectors:
    """The lower line's slope for a positive coefficient, and the upper line's for a negative one."""
    rows, specs, channels = coefficients.shape
    out = np.empty_like(coefficients)
    for row in range(rows):
        for spec in range(specs):
            for k in range(channels):
                c, slopes = coefficients[row, spec, k], (lower[row, k], upper[row, k])
                out[row, spec, k] = c * (slopes[0] if c > 0 else slopes[1])
    return out


@compiled
def _add_losses(
    coefficients: SpecVectors,
    lower: PerUnit,
    upper: PerUnit,
    starts: Int[np.ndarray, " targets+1"],
    out: PerSpec,
) -> None:
    """What each unit loses on its line. That may be infinite, and counts only with a coefficient."""
    _, specs, channels = coefficients.shape
    sums = np.empty((specs, channels))  # One for each channel, so that the inner loop can use SIMD.
    for target in range(len(out)):
        sums[:] = 0
        for row in range(starts[target], starts[target + 1]):
            for spec in range(specs):
                for k in range(channels):
                    c, loss = coefficients[row, spec, k], (lower[row, k], upper[row, k])
                    sums[spec, k] += c * (loss[0] if c > 0 else 0.0) - c * (loss[1] if c < 0 else 0.0)
        for spec in range(specs):
            out[target, spec] += sums[spec].sum()
