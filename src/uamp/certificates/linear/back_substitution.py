"""Back-substitution (CROWN; Zhang et al., 2018): bound linear functions of a value by ones of the input.

Every quantity is a change from its value on the noiseless input, so biases drop out.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from uamp._kernels.jit import compiled
from uamp.certificates.linear.relaxation import Relaxation, Violation
from uamp.models.form.evaluation import Gradient, Tangent
from uamp.models.form.operations import Entrywise
from uamp.models.form.walk import backward, forward
from uamp.models.receptive.subgraphs import PerSpec, PerUnit, SpecVectors, Subgraphs


@dataclass(frozen=True, eq=False)
class LinearBound:
    """Each row of the specification changes by at least `direction . (change of the inputs) - gap - R`.

    The excess R is zero as long as every activation's input stays in the interval of its relaxation.
    """

    subgraphs: Subgraphs
    relaxations: Mapping[Entrywise, Relaxation]
    direction: SpecVectors
    gap: PerSpec
    excess: Float[np.ndarray, "mean+rms targets specs"]
    coefficients: Mapping[Entrywise, SpecVectors]
    """Of each activation's outputs. A positive one took the lower line."""

    def worst_cases(self, change: SpecVectors, spec: Int[np.ndarray, " targets"]) -> dict[Entrywise, PerUnit]:
        """The hidden units' changes for one of the inputs, along the lines that one row took."""
        found = {}

        def along_lines(op: Entrywise, change: SpecVectors) -> SpecVectors:
            lines = self.relaxations[op]
            coefficient = self.subgraphs.units[op].pick(self.coefficients[op], spec)[:, 0]
            slope = np.where(coefficient > 0, lines.lower_slope, lines.upper_slope)
            offset = np.where(coefficient > 0, -lines.lower_gap, lines.upper_gap)
            found[op] = change[:, 0]
            return (slope * change[:, 0] + offset)[:, None]

        form = self.subgraphs.form
        for last in form.activations[-1:]:
            forward(form, Tangent(along_lines), change, until=last)
        return found


def back_substitute(
    subgraphs: Subgraphs,
    specification: SpecVectors,
    relaxations: Mapping[Entrywise, Relaxation],
    violations: Mapping[Entrywise, Violation | None],
) -> LinearBound:
    """Bound `specification . output` from below. It is a backward pass, with lines for the activations."""
    losses, coefficients = np.zeros((3, *specification.shape[:2])), {}

    def substitute_lines(op: Entrywise, direction: SpecVectors) -> SpecVectors:
        coefficients[op], lines = np.ascontiguousarray(direction), relaxations[op]
        starts = subgraphs.units[op].starts
        _add_losses(coefficients[op], lines.lower_gap, lines.upper_gap, starts, losses[0])
        # Means add up, and by Minkowski's inequality the root mean squares do at most.
        violation = violations.get(op)
        for part, (lower, upper) in enumerate(() if violation is None else violation.swapaxes(0, 1), 1):
            _add_losses(coefficients[op], lower, upper, starts, losses[part])
        return _take_lines(coefficients[op], lines.lower_slope, lines.upper_slope)

    direction = backward(subgraphs.form, Gradient(substitute_lines), specification)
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
