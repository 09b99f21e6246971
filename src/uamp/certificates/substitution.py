"""Bound a linear function of a layer by one of the input, a step at a time (CROWN; Zhang et al., 2018).

Every quantity is a change from its value on the noiseless input, so biases drop out.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from uamp.arithmetic import radius_of
from uamp.certificates.copies import Copies, PerLane, PerUnit, Stack
from uamp.certificates.relaxations import Lines
from uamp.models.steps import Activate, Shift, transposed
from uamp.moments.kernels import compiled


class Fall(NamedTuple):
    """A quantity falls by at most `gap + t * std + eps * gain`, under any move of size up to eps and any
    noise that stays within t standard deviations along the bound's own direction."""

    gap: np.ndarray
    std: np.ndarray
    gain: np.ndarray

    def at(self, eps: np.ndarray | float, t: np.ndarray | float) -> np.ndarray:
        # Even an infinite eps does nothing without a gain.
        return self.gap + t * self.std + np.where(self.gain > 0, eps, 0) * self.gain

    def reach(self, margin: np.ndarray, t: np.ndarray) -> np.ndarray:
        """The eps at which the fall equals the margin."""
        return radius_of(margin - self.at(0.0, t), self.gain)


@dataclass(frozen=True, eq=False)
class LinearBound:
    """Each lane's quantity changes by at least `direction . (change of the inputs) - gap`, as long as every
    activation's input stays where its lines hold. The keys are the activations' positions among the steps."""

    copies: Copies
    lines: Mapping[int, Lines]
    direction: Stack
    gap: PerLane
    coefficients: Mapping[int, Stack]
    """Of an activation's outputs. A positive one took the lower line."""

    def follow(self, change: Stack, lane: Int[np.ndarray, " targets"]) -> dict[int, tuple[PerUnit, PerUnit]]:
        """Send a change of the inputs along the lines that one lane took.

        Gives the change of each activation's input, and what its line adds to the gap.
        """
        found = {}
        for depth, step in enumerate(self.copies.steps[: max(self.lines) + 1]):
            if isinstance(step, Activate):
                lines, level = self.lines[depth], self.copies.levels[depth]
                coefficient = level.pick(self.coefficients[depth], lane)[:, 0]
                slope = np.where(coefficient > 0, lines.lower_slope, lines.upper_slope)
                offset = np.where(coefficient > 0, -lines.lower_gap, lines.upper_gap)
                found[depth] = change[:, 0], -coefficient * offset
                change = (slope * change[:, 0] + offset)[:, None]
            elif not isinstance(step, Shift):
                change = step(change)
        return found


def substitute(copies: Copies, direction: Stack, lines: Mapping[int, Lines]) -> LinearBound:
    """Bound `direction . (the output of the steps)` from below, for each target and lane."""
    gap, coefficients = np.zeros(direction.shape[:2]), {}
    for depth, step in reversed(list(enumerate(copies.steps))):
        if isinstance(step, Activate):
            coefficients[depth] = np.ascontiguousarray(direction)
            direction = _take_lines(coefficients[depth], lines[depth], copies.levels[depth].starts, gap)
        elif not isinstance(step, Shift):
            direction = transposed(step)(direction)
    return LinearBound(copies, lines, direction, gap, coefficients)


@compiled
def _take_lines(
    coefficients: Stack, lines: Lines, starts: Int[np.ndarray, " targets+1"], gap: PerLane
) -> Stack:
    """The lower line for a positive coefficient and the upper line for a negative one. Adds to `gap`."""
    lower_slope, lower_gap, upper_slope, upper_gap = lines
    _, lanes, channels = coefficients.shape
    out = np.empty_like(coefficients)
    for target in range(len(gap)):
        for copy in range(starts[target], starts[target + 1]):
            for k in range(channels):
                slopes, gaps = (
                    (lower_slope[copy, k], upper_slope[copy, k]),
                    (lower_gap[copy, k], upper_gap[copy, k]),
                )
                for lane in range(lanes):
                    c = coefficients[copy, lane, k]
                    out[copy, lane, k] = c * (slopes[0] if c > 0 else slopes[1])
                    # An upper gap may be infinite, and counts only with a coefficient.
                    gap[target, lane] += max(c, 0.0) * gaps[0] - c * (gaps[1] if c < 0 else 0.0)
    return out
