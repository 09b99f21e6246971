"""How far an activation crosses its lines, where noise carries its input out of their interval.

Means are in units of delta, and root mean squares in units of its root.
"""

import numpy as np

from uamp._kernels.jit import compiled, inlined
from uamp.activations.base import Activation
from uamp.certificates.linear.concretization import ConcreteBound
from uamp.certificates.linear.failure_budget import Cut
from uamp.certificates.linear.relaxation import Relaxation, Violation, relu_leak
from uamp.models.receptive.subgraphs import PerUnit

RMS_WEIGHT = 6.0  # How a distance is divided between a unit's own noise and its excess. Any value is valid.
_FAR = 1e30  # There, every slope has reached its limit.


def violation(
    activation: Activation,
    lines: Relaxation,
    interval: tuple[PerUnit, PerUnit],
    ends: tuple[ConcreteBound, ConcreteBound],
    cut: Cut,
) -> Violation:
    """Beyond an end, a line is crossed no faster than the slopes of the line and the activation differ."""
    bounded = np.isfinite(interval[1] - interval[0])  # The others have level lines, which hold everywhere.
    out, leak = np.zeros((2, 2, *bounded.shape)), relu_leak(activation)
    for side, point, end in zip((-1.0, 1.0), interval, ends, strict=True):
        if leak is not None:
            _add_relu(side, point, lines.upper_slope, 1.0 if side > 0 else leak, bounded, end, cut, out[1])
            continue
        # Activations bend near 0. So the true slopes count for half of the way there, or for all the way out.
        point = np.where(bounded, point, 0)
        inwards = side * point < 0
        slopes = _slopes_between(activation, point, np.where(inwards, point / 2, side * _FAR))
        facts = float(activation.lipschitz), float(activation.smoothness)
        _add_smooth(
            side, np.where(inwards, np.abs(point) / 2, np.inf), slopes, lines, facts, bounded, end, cut, out
        )
    return out


def _slopes_between(activation: Activation, start: PerUnit, stop: PerUnit) -> tuple[PerUnit, ...]:
    """The first, the least and the greatest. The slope is monotone between inflections."""
    first, last = activation.slope(start).astype(float), activation.slope(stop)
    least, most = np.minimum(first, last), np.maximum(first, last)
    for point in activation.inflections:
        inside = (start - point) * (stop - point) <= 0
        around = activation.slope(np.nextafter(point, [-np.inf, np.inf]))  # It may be a kink too.
        np.minimum(least, around.min(), out=least, where=inside)
        np.maximum(most, around.max(), out=most, where=inside)
    return first, least, most


@inlined
def _overshoot(std: float, excess: float, rms: float, distance: float, cut: Cut) -> tuple[float, float]:
    """The mean and the root mean square by which a unit passes a point so far beyond its interval."""
    steps, scale = distance / (std + RMS_WEIGHT * rms + 1e-300), std / cut.rate
    decay = np.exp(-min(cut.rate / 2 * steps, 50))
    inherited = min(excess, rms / (4 * RMS_WEIGHT * steps + 1e-300))
    return cut.share * scale * decay**2 + inherited, np.sqrt(2 * cut.share) * scale * decay + rms


@compiled
def _add_relu(
    side: float,
    point: PerUnit,
    upper_slope: PerUnit,
    outer_slope: float,
    bounded: np.ndarray,
    end: ConcreteBound,
    cut: Cut,
    out: np.ndarray,
) -> None:
    """Lower lines hold everywhere, and a stable unit's line holds up to the kink."""
    stds, excesses, rmss = end.std, end.excess, end.excess_rms
    for row in range(point.shape[0]):
        for k in range(point.shape[1]):
            rate = side * (outer_slope - upper_slope[row, k])
            if rate > 0 and bounded[row, k]:
                to_kink = max(-side * point[row, k], 0)
                mean, rms = _overshoot(stds[row, k], excesses[row, k], rmss[row, k], to_kink, cut)
                out[0, row, k] += rate * mean
                out[1, row, k] += rate * rms


@compiled
def _add_smooth(
    side: float,
    distance: PerUnit,
    slopes: tuple[PerUnit, PerUnit, PerUnit],
    lines: Relaxation,
    facts: tuple[float, float],
    bounded: np.ndarray,
    end: ConcreteBound,
    cut: Cut,
    out: Violation,
) -> None:
    """The lesser of two bounds: from the slopes within `distance`, and from Taylor's theorem."""
    (first, least, most), (lipschitz, smoothness) = slopes, facts
    stds, excesses, rmss, lower, upper = end.std, end.excess, end.excess_rms, lines[0], lines[2]
    for row in range(distance.shape[0]):
        for k in range(distance.shape[1]):
            if not bounded[row, k]:
                continue
            std, excess, inherited = stds[row, k], excesses[row, k], rmss[row, k]
            near_mean, near_rms = _overshoot(std, excess, inherited, 0.0, cut)
            far_mean, far_rms = _overshoot(std, excess, inherited, distance[row, k], cut)
            for line in range(2):
                slope, rising = (upper[row, k], side) if line else (lower[row, k], -side)
                near = max(most[row, k] - slope if rising > 0 else slope - least[row, k], 0)
                far = max(lipschitz - rising * slope - near, 0) * (distance[row, k] < np.inf)
                mean, rms = near * near_mean + far * far_mean, near * near_rms + far * far_rms
                if smoothness < np.inf:
                    rate, own = max(rising * (first[row, k] - slope), 0), near_rms - inherited
                    mean = min(mean, rate * near_mean + smoothness / 2 * near_rms**2)
                    bend = smoothness * np.sqrt(3) * std / cut.rate
                    rms = min(rms, (rate + bend) * own + (near + far) * inherited)
                out[line, 0, row, k] += mean
                out[line, 1, row, k] += rms
