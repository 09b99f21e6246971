"""The linear relaxation of any activation that is made of convex and concave pieces."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from jaxtyping import Float

from uamp._util.arithmetic import ratio
from uamp.activations.base import Activation, Entries
from uamp.errors import UampError

_NARROW = 1e-6  # The slope of a shorter chord is mostly rounding.
_CHORD_STEPS = 2  # Of an iteration that converges quadratically.


def relax_smooth(
    activation: Activation, centre: Entries, low: Entries, high: Entries, point: Entries
) -> tuple[Entries, ...]:
    """The fields of a `Relaxation` between low and high, which is tight near `point`."""
    lines = _relax_one_piece(activation, low, high, point)
    crosses = np.digitize(low, activation.inflections) != np.digitize(high, activation.inflections)
    for line, sign in zip(lines, (1, -1), strict=True):
        line[:, crosses] = sign * _line_under(
            _side(activation, sign), low[crosses], high[crosses], point[crosses]
        )
    (lower_slope, lower_offset), (upper_slope, upper_offset) = lines
    value = activation.function(centre)
    # A gap is a difference of numbers that may dwarf it, so it is rounded up by their size.
    size, far = np.abs(value), np.maximum(-low, high)
    lower_gap = value - lower_slope * centre - lower_offset + 1e-15 * (size + far * np.abs(lower_slope))
    upper_gap = upper_slope * centre + upper_offset - value + 1e-15 * (size + far * np.abs(upper_slope))
    return lower_slope, lower_gap.clip(min=0), upper_slope, upper_gap.clip(min=0)


def _relax_one_piece(
    activation: Activation, low: Entries, high: Entries, point: Entries
) -> Float[np.ndarray, "lower+upper slope+offset *entries"]:
    """Where f is convex or concave throughout, it lies between the tangent and the chord."""
    f_low, f_high = activation.function(low), activation.function(high)
    tangent = activation.slope(point)
    chord = np.where(high - low > _NARROW, ratio(f_high - f_low, high - low), tangent)
    ends, touching = (
        (f_low - chord * low, f_high - chord * high),
        activation.function(point) - tangent * point,
    )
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
        if (piece % 2 == 0) == (activation.starts_convex == (sign > 0)):
            points = np.linspace(np.clip(-40, start, end), np.clip(40, start, end), 2**12)
            slopes = side.slope(points)
            if np.diff(slopes).min() < -1e-12:
                raise UampError(
                    f"{activation} is not {'convex' if sign > 0 else 'concave'} from {start:g} to {end:g}, "
                    "as its `starts_convex` and `inflections` say"
                )
            side.convex_pieces.append(piece)
            side.tables.append((start, end, points, np.maximum.accumulate(slopes)))
    return side


def _line_under(side: _Side, low: Entries, high: Entries, point: Entries) -> Float[np.ndarray, "2 *entries"]:
    """The slope and offset of a line under the function, near the highest such line at `point`.

    That is the tangent at `point` if it stays under the ends. If not, it is a chord from the end that the
    tangent misses, either to the other end or to a point where it is a tangent itself.
    """
    f_low, f_high = side.function(low), side.function(high)
    slope = ratio(f_high - f_low, high - low)
    for _ in range(_CHORD_STEPS):
        _, touch = _lowest(side, low, high, f_low, f_high, slope)
        far, f_far = np.where(point > touch, (high, f_high), (low, f_low))
        slope = np.where(
            np.abs(far - touch) > _NARROW, ratio(f_far - side.function(touch), far - touch), slope
        )
    f_point, tangent = side.function(point), side.slope(point)
    stays_under = (f_point + tangent * (low - point) <= f_low) & (
        f_point + tangent * (high - point) <= f_high
    )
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
