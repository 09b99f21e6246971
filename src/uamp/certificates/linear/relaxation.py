"""The linear relaxation of an activation: two lines that relax it on an interval.

Any slope gives a valid line once it is moved far enough. So the slopes affect only how tight a bound is.
"""

from typing import NamedTuple

import numpy as np

from uamp.activations.base import Activation, Entries
from uamp.activations.leaky_relu import LeakyReLU
from uamp.activations.relu import ReLU
from uamp.certificates.linear.relu_relaxation import relax_relu
from uamp.certificates.linear.smooth_relaxation import relax_smooth


class Relaxation(NamedTuple):
    """`lower_slope * d - lower_gap <= f(centre + d) - f(centre) <= upper_slope * d + upper_gap`."""

    lower_slope: Entries
    lower_gap: Entries
    upper_slope: Entries
    upper_gap: Entries


def relax(
    activation: Activation, centre: Entries, below: Entries, above: Entries, tangent_point: Entries
) -> Relaxation:
    """Relaxation that hold for `-below <= d <= above`, and lie close to f at `d = tangent_point`."""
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
    if type(activation) is ReLU:
        return Relaxation(*relax_relu(centre, low, high, point))
    if type(activation) is LeakyReLU and activation.leak <= 1:
        lower, lower_gap, upper, upper_gap = (1 - activation.leak) * np.array(
            relax_relu(centre, low, high, point)
        )
        return Relaxation(activation.leak + lower, lower_gap, activation.leak + upper, upper_gap)
    return Relaxation(*relax_smooth(activation, centre, low, high, point))
