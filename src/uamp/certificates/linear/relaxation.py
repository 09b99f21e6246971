"""The linear relaxation of an activation: two lines that enclose it on an interval.

Any slope gives a valid line once it is moved far enough. So the slopes affect only how tight a bound is.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from uamp.activations.base import Activation, Entries
from uamp.activations.leaky_relu import LeakyReLU
from uamp.activations.relu import ReLU
from uamp.certificates.linear.smooth_relaxation import relax_smooth

Violation = Float[np.ndarray, "lower+upper mean+rms *entries"]
"""How far each line is crossed under noise, in the units of a bound's excess."""


class Relaxation(NamedTuple):
    """`lower_slope * d - lower_gap <= f(centre + d) - f(centre) <= upper_slope * d + upper_gap`."""

    lower_slope: Entries
    lower_gap: Entries
    upper_slope: Entries
    upper_gap: Entries


def relax(
    activation: Activation, centre: Entries, below: Entries, above: Entries, tangent_point: Entries
) -> Relaxation:
    """Lines that hold for `-below <= d <= above`, and lie close to f at `d = tangent_point`."""
    unbounded = np.isinf(below + above)
    if unbounded.any():
        lines = relax(
            activation, centre, np.where(unbounded, 0, below), np.where(unbounded, 0, above), tangent_point
        )
        value, (least, most) = activation.function(centre), activation.image
        level = (0, value - least, 0, most - value)
        return Relaxation(*(np.where(unbounded, flat, part) for flat, part in zip(level, lines, strict=True)))
    low, high = centre - below, centre + above
    point = (centre + tangent_point).clip(low, high)
    leak = relu_leak(activation)
    if leak is None:
        return Relaxation(*relax_smooth(activation, centre, low, high, point))
    lines = Relaxation(*relax_relu(centre, low, high, point))
    if not leak:
        return lines
    lower, lower_gap, upper, upper_gap = (1 - leak) * np.array(lines)
    return Relaxation(leak + lower, lower_gap, leak + upper, upper_gap)


def relu_leak(activation: Activation) -> float | None:
    """The a of a convex `a z + (1 - a) relu(z)`, and None for any other activation."""
    if type(activation) is LeakyReLU and activation.leak <= 1:
        return activation.leak
    return 0.0 if type(activation) is ReLU else None


RAMP = 12.0  # The lower slope goes from 0 to 1 while the tangent point crosses 1 / RAMP of the interval.


def relax_relu(centre: Entries, low: Entries, high: Entries, point: Entries) -> tuple[Entries, ...]:
    """The fields of a `Relaxation`. A stable unit, which stays on one side of 0, is its own line.

    An unstable unit lies under its chord, and above any line through 0 with a slope between 0 and 1.
    """
    unstable, active = (low < 0) & (high > 0), low >= 0
    width, value = np.where(unstable, high - low, 1), centre.clip(min=0)
    lower = np.where(unstable, (0.5 + RAMP * point / width).clip(0, 1), active)
    upper = np.where(unstable, high / width, active)
    return (
        lower,
        (value - lower * centre).clip(min=0),
        upper,
        unstable * (upper * (centre - low) - value).clip(min=0),
    )
