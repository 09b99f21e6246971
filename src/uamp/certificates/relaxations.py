"""Two lines that enclose an activation on an interval.

Any slope gives a valid line once it is moved far enough. So choosing slopes affects only how tight a bound
is, and soundness rests on convexity alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from uamp.activations import Activation, Entries
from uamp.arithmetic import ratio

RAMP = 12.0  # ReLU's lower slope goes from 0 to 1 while the aim crosses 1 / RAMP of the interval.
_NARROW = 1e-6  # The slope of a shorter chord is mostly rounding.
_CHORD_STEPS = 2  # Of an iteration that converges quadratically.


class Lines(NamedTuple):
    """`lower_slope * d - lower_gap <= f(centre + d) - f(centre) <= upper_slope * d + upper_gap`."""

    lower_slope: Entries
    lower_gap: Entries
    upper_slope: Entries
    upper_gap: Entries


def enclose(activation: Activation, centre: Entries, below: Entries, above: Entries, aim: Entries) -> Lines:
    """Lines that hold for `-below <= d <= above`, and lie close to f at `d = aim`."""
    unbounded = np.isinf(below + above)
    if unbounded.any():
        lines = enclose(activation, centre, np.where(unbounded, 0, below), np.where(unbounded, 0, above), aim)
        value, (least, most) = activation.function(centre), activation.image
        level = (0, value - least, 0, most - value)
        return Lines(*(np.where(unbounded, flat, part) for flat, part in zip(level, lines, strict=True)))
    low, high = centre - below, centre + above
    aim = (centre + aim).clip(low, high)
    if activation.name == "relu":
        return _enclose_relu(centre, low, high, aim)
    return _enclose_smooth(activation, centre, low, high, aim)


def _enclose_relu(centre: Entries, low: Entries, high: Entries, aim: Entries) -> Lines:
    """Across the kink: any line through it with a slope between 0 and 1, and the chord."""
    crosses, active = (low < 0) & (high > 0), low >= 0
    width, value = np.where(crosses, high - low, 1), centre.clip(min=0)
    lower = np.where(crosses, (0.5 + RAMP * aim / width).clip(0, 1), active)
    upper = np.where(crosses, high / width, active)
    return Lines(
        lower,
        (value - lower * centre).clip(min=0),
        upper,
        crosses * (upper * (centre - low) - value).clip(min=0),
    )


def _enclose_smooth(
    activation: Activation, centre: Entries, low: Entries, high: Entries, aim: Entries
) -> Lines:
    lines = _enclose_one_bend(activation, low, high, aim)
    crosses = np.digitize(low, activation.inflections) != np.digitize(high, activation.inflections)
    for line, sign in zip(lines, (1, -1), strict=True):
        line[:, crosses] = sign * _line_under(
            _side(activation, sign), low[crosses], high[crosses], aim[crosses]
        )
    (lower_slope, lower_offset), (upper_slope, upper_offset) = lines
    value = activation.function(centre)
    # A gap is a difference of numbers that may dwarf it, so it is rounded up by their size.
    size, far = np.abs(value), np.maximum(-low, high)
    lower_gap = value - lower_slope * centre - lower_offset + 1e-15 * (size + far * np.abs(lower_slope))
    upper_gap = upper_slope * centre + upper_offset - value + 1e-15 * (size + far * np.abs(upper_slope))
    return Lines(lower_slope, lower_gap.clip(min=0), upper_slope, upper_gap.clip(min=0))


def _enclose_one_bend(
    activation: Activation, low: Entries, high: Entries, aim: Entries
) -> Float[np.ndarray, "lower+upper slope+offset *entries"]:
    """Where f is convex or concave throughout, it lies between the tangent and the chord."""
    f_low, f_high = activation.function(low), activation.function(high)
    tangent = activation.slope(aim)
    chord = np.where(high - low > _NARROW, ratio(f_high - f_low, high - low), tangent)
    ends, touching = (f_low - chord * low, f_high - chord * high), activation.function(aim) - tangent * aim
    convex = np.isin(np.digitize(low, activation.inflections), _side(activation, 1).convex_pieces)
    return np.where(
        convex,
        [[tangent, touching], [chord, np.maximum(*ends)]],
        [[chord, np.minimum(*ends)], [tangent, touching]],
    )


@dataclass(frozen=True, eq=False)
class _Side:
    """f or -f. Each piece on which it is convex has a table of its rising slope, to look tangents up."""

    function: Callable[[Entries], Entries]
    slope: Callable[[Entries], Entries]
    convex_pieces: list[int]
    tables: list[tuple[float, float, Float[np.ndarray, " points"], Float[np.ndarray, " points"]]]


@cache
def _side(activation: Activation, sign: int) -> _Side:
    side = _Side(lambda z: sign * activation.function(z), lambda z: sign * activation.slope(z), [], [])
    for piece, (start, end) in enumerate(pairwise([-np.inf, *activation.inflections, np.inf])):
        points = np.linspace(max(start, -40), min(end, 40), 2**12)
        slopes = side.slope(points)
        if slopes[0] < slopes[-1]:
            side.convex_pieces.append(piece)
            side.tables.append((start, end, points, np.maximum.accumulate(slopes)))
    return side


def _line_under(side: _Side, low: Entries, high: Entries, aim: Entries) -> Float[np.ndarray, "2 *entries"]:
    """The slope and offset of a line under the function, near the highest such line at `aim`.

    That is the tangent at `aim` if it stays under the ends. If not, it is a chord from the end that the
    tangent misses, either to the other end or to a point where it is a tangent itself.
    """
    f_low, f_high = side.function(low), side.function(high)
    slope = ratio(f_high - f_low, high - low)
    for _ in range(_CHORD_STEPS):
        _, touch = _lowest(side, low, high, f_low, f_high, slope)
        far, f_far = np.where(aim > touch, (high, f_high), (low, f_low))
        slope = np.where(
            np.abs(far - touch) > _NARROW, ratio(f_far - side.function(touch), far - touch), slope
        )
    f_aim, tangent = side.function(aim), side.slope(aim)
    stays_under = (f_aim + tangent * (low - aim) <= f_low) & (f_aim + tangent * (high - aim) <= f_high)
    slope = np.where(stays_under | (high - low <= _NARROW), tangent, slope)
    return np.array([slope, _lowest(side, low, high, f_low, f_high, slope)[0]])


def _lowest(
    side: _Side, low: Entries, high: Entries, f_low: Entries, f_high: Entries, slope: Entries
) -> tuple[Entries, Entries]:
    """A lower bound on `f(z) - slope * z` between low and high, and about where it is least.

    A concave piece is least at one of its ends, and each of those is low, high, or part of a convex piece.
    A convex piece lies above its tangent at any z, so an inexact table costs tightness only.
    """
    least, where = np.minimum(f_low - slope * low, f_high - slope * high), low
    for start, end, points, slopes in side.tables:
        first, last = low.clip(min=start), high.clip(max=end)
        z = np.interp(slope, slopes, points).clip(first, last)
        excess = side.slope(z) - slope
        bound = side.function(z) - slope * z + np.minimum(excess * (first - z), excess * (last - z))
        lower = (first <= last) & (bound < least)
        least, where = np.where(lower, bound, least), np.where(lower, z, where)
    return least, where
