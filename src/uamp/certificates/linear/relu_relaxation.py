"""The linear relaxation of ReLU."""

import numpy as np

from uamp.activations.base import Entries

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
