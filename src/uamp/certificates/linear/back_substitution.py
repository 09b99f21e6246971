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
        for last in form.all_of(Entrywise)[-1:]:
            forward(form, Tangent(along_lines), change, until=last)
        return found


def back_substitute(
    subgraphs: Subgraphs,
    specification: SpecVectors,
    relaxations: Mapping[Entrywise, Relaxation],
    violations: Mapping[Entrywise, Violation],
) -> LinearBound:
    """Bound `specification . output` from below. It is a backward pass, with lines for the activations."""
    gap, coefficients = np.zeros(specification.shape[:2]), {}

    def substitute_lines(op: Entrywise, direction: SpecVectors) -> SpecVectors:
        coefficients[op] = np.ascontiguousarray(direction)
        return _take_lines(coefficients[op], relaxations[op], subgraphs.units[op].starts, gap)

    direction = backward(subgraphs.form, Gradient(substitute_lines), specification)
    excess = np.zeros((2, *gap.shape))
    for op, crossed in violations.items():
        _add_excess(coefficients[op], crossed, subgraphs.units[op].starts, excess)
    return LinearBound(subgraphs, relaxations, direction, gap, excess, coefficients)


@compiled
def _take_lines(
    coefficients: SpecVectors, lines: Relaxation, starts: Int[np.ndarray, " targets+1"], gap: PerSpec
) -> SpecVectors:
    """The lower line for a positive coefficient and the upper line for a negative one. Adds to `gap`."""
    lower_slope, lower_gap, upper_slope, upper_gap = lines
    _, specs, channels = coefficients.shape
    out = np.empty_like(coefficients)
    for target in range(len(gap)):
        for row in range(starts[target], starts[target + 1]):
            for k in range(channels):
                slopes, gaps = (
                    (lower_slope[row, k], upper_slope[row, k]),
                    (lower_gap[row, k], upper_gap[row, k]),
                )
                for spec in range(specs):
                    c = coefficients[row, spec, k]
                    out[row, spec, k] = c * (slopes[0] if c > 0 else slopes[1])
                    # A gap may be infinite, and counts only with a coefficient.
                    gap[target, spec] += c * (gaps[0] if c > 0 else 0.0) - c * (gaps[1] if c < 0 else 0.0)
    return out


@compiled
def _add_excess(
    coefficients: SpecVectors,
    crossed: Violation,
    starts: Int[np.ndarray, " targets+1"],
    excess: Float[np.ndarray, "mean+rms targets specs"],
) -> None:
    """Means add up, and by Minkowski's inequality the root mean squares do at most."""
    _, specs, channels = coefficients.shape
    for target in range(excess.shape[1]):
        for row in range(starts[target], starts[target + 1]):
            for spec in range(specs):
                mean = rms = 0.0
                for k in range(channels):
                    positive, negative = (
                        max(coefficients[row, spec, k], 0),
                        max(-coefficients[row, spec, k], 0),
                    )
                    mean += positive * crossed[0, 0, row, k] + negative * crossed[1, 0, row, k]
                    rms += positive * crossed[0, 1, row, k] + negative * crossed[1, 1, row, k]
                excess[0, target, spec] += mean
                excess[1, target, spec] += rms
