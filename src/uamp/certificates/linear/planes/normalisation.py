"""Planes under the normalisation of a row.

Three numbers decide `c . y`: the row's change along itself, the length of its change across itself, and the
product of that part with c. Their region is covered by cells, and the plane passes under all of them.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from uamp._kernels.jit import compiled, inlined
from uamp._util.arithmetic import lengths_of, ratio
from uamp._util.gaussian import clipped_root
from uamp.certificates.linear.back_substitution import Substitution
from uamp.certificates.linear.planes.enclosure import Box, Enclosure
from uamp.certificates.linear.planes.product import LEAN
from uamp.models.form.operations import Normalise
from uamp.models.receptive.subgraphs import PerUnit, SpecVectors

# Any values are valid.
SLICES, RINGS = 24, 3  # Of the changes along the row, and across it.
STEPS, SHARED_STEPS = 24, 4  # That improve a plane's slopes: for a margin, and for a hidden unit.
STEP = 4.0
# Where a row can hardly move in one direction, a huge slope would look free, and its rounding would not be.
STEEPEST = 4.0  # Times the Jacobian's.
WIDENED = 1e-6  # Of a change's length: the least that a row is taken to move along itself.

PerRow = Float[np.ndarray, " rows"]
PerPlane = Float[np.ndarray, "rows specs"]
Ends = Float[np.ndarray, " slices+1"]
Corners = Float[np.ndarray, "2 slices 2*rings"]
"""The extreme products with the change across the row, and the least change of `c . y` at each."""
Plane = Float[np.ndarray, " across+along+gap"]


class _Rows(NamedTuple):
    length: PerRow
    own: PerRow
    """The length of y."""
    reach: PerRow
    """The greatest length of a change."""
    fall: PerRow
    rise: PerRow
    """Of its part along the row."""
    ellipse: PerRow
    rest_fall: PerRow
    rest_rise: PerRow
    """That part again, split as in `Enclosure`."""
    point: PerRow


class _Coefficients(NamedTuple):
    along: PerPlane
    across: PerPlane
    """The coefficient's part along the row, and the length of the other part."""
    fall: PerPlane
    rise: PerPlane
    """Of that other part's product with the change."""
    tilt: PerPlane
    spread: PerPlane
    """In the ellipsoid, that product is `tilt` times the change along the row, and up to `spread` more."""
    rest_fall: PerPlane
    rest_rise: PerPlane
    point: PerPlane


def directions(x: PerUnit) -> PerUnit:
    """Each row at the length 1. Any direction serves for a row of zeros."""
    lengths = lengths_of(x)[:, None]
    return np.where(lengths > 0, ratio(x, lengths), np.eye(1, x.shape[1]))


def normalisation_planes(
    op: Normalise, x: PerUnit, whole: Enclosure, own: Box, point: PerUnit | None
) -> Substitution:
    """`own` encloses each row's change along its direction."""
    unit = directions(x)[:, None]
    pulled = whole.times_gram(unit[:, :, None])[:, :, 0]
    variance = np.vecdot(unit, pulled).clip(min=0)
    reach = np.minimum(whole.box.length, whole.axis[:, 0] + whole.rest.length)
    moves = np.minimum(own, reach[:, None]) + WIDENED * reach[:, None]
    ends = *moves, np.sqrt(variance), *whole.rest.along(unit[:, :, None])
    at = 0 * reach if point is None else np.vecdot(unit[:, 0], point)
    length = lengths_of(x)
    sizes = length, ratio(length, op.divisor(length**2)), reach
    rows = _Rows._make([*sizes, *(each.flatten() for each in ends), at])
    settings = float(op.epsilon), float(op.offset), float(op.floor)

    def substitute(c: SpecVectors) -> tuple[list[SpecVectors], np.ndarray]:
        along = np.vecdot(c, unit)
        across = c - along[..., None] * unit
        tilt = ratio(np.vecdot(across, pulled), variance)
        apart = (across - tilt[..., None] * unit)[:, :, None]
        spread = clipped_root(np.vecdot(apart, whole.times_gram(apart)))
        box, rest = (each.along(across[:, :, None]) for each in (whole.box, whole.rest))
        at = 0 * along if point is None else np.vecdot(across, point[:, None])
        parts = along, np.sqrt(np.vecdot(across, across)), *box, tilt, spread, *rest, at
        given = _Coefficients(*(np.ascontiguousarray(each.reshape(along.shape)) for each in parts))
        planes = _planes(rows, given, settings, *((SHARED_STEPS, LEAN) if point is None else (STEPS, 0.0)))
        return [planes[..., :1] * across + planes[..., 1:2] * unit], planes[..., 2]

    return substitute


@inlined
def _inverse(along: float, across_squared: float, settings: tuple[float, float, float]) -> float:
    """One over `Normalise.divisor`."""
    epsilon, offset, floor = settings
    return 1 / max(np.sqrt(along**2 + across_squared + epsilon) + offset, floor)


@inlined
def _clipped(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@compiled
def _cells(
    length: float, reach: float, ends: Ends, settings: tuple[float, float, float]
) -> Float[np.ndarray, "slices rings 5"]:
    """In each: the longest change across, the ends of one over the divisor, and those of y along the row."""
    out = np.empty((SLICES, RINGS, 5))
    for k in range(SLICES):
        first, last = length + ends[k], length + ends[k + 1]
        room = max(reach**2 - _clipped(0.0, ends[k], ends[k + 1]) ** 2, 0.0)
        for ring in range(RINGS):
            inner, outer = room * ring / RINGS, room * (ring + 1) / RINGS
            out[k, ring, 0] = np.sqrt(outer)
            out[k, ring, 1] = _inverse(max(-first, last), outer, settings)
            out[k, ring, 2] = _inverse(_clipped(0.0, first, last), inner, settings)
            out[k, ring, 3] = first * _inverse(first, outer if first > 0 else inner, settings)
            out[k, ring, 4] = last * _inverse(last, inner if last > 0 else outer, settings)
    return out


@compiled
def _corners(
    rows: _Rows, c: _Coefficients, row: int, spec: int, ends: Ends, cells: np.ndarray, out: Corners
) -> None:
    along, across, tilt, ellipse = (
        c.along[row, spec],
        c.across[row, spec],
        c.tilt[row, spec],
        rows.ellipse[row],
    )
    for k in range(SLICES):
        first = _clipped(ends[k] - rows.rest_rise[row], -ellipse, ellipse)
        last = _clipped(ends[k + 1] + rows.rest_fall[row], -ellipse, ellipse)
        used = (_clipped(0.0, first, last) / ellipse) ** 2 if ellipse else 0.0
        spread = c.spread[row, spec] * np.sqrt(1 - used)
        fall = min(max(-tilt * first, -tilt * last) + spread + c.rest_fall[row, spec], c.fall[row, spec])
        rise = min(max(tilt * first, tilt * last) + spread + c.rest_rise[row, spec], c.rise[row, spec])
        for ring in range(RINGS):
            cell = cells[k, ring]
            base = along * ((cell[3] if along > 0 else cell[4]) - rows.own[row])
            for side in range(2):
                move = _clipped(rise if side else -fall, -across * cell[0], across * cell[0])
                out[0, k, 2 * ring + side] = move
                out[1, k, 2 * ring + side] = base + move * (cell[1] if move > 0 else cell[2])


@inlined
def _gap(corners: Corners, ends: Ends, slope: float, own_slope: float) -> tuple[float, float, float]:
    """The most that a plane through the centre lies above a corner, and where."""
    gap, worst, worst_own = 0.0, 0.0, 0.0
    for k in range(SLICES):
        end = ends[k + 1] if own_slope > 0 else ends[k]
        for j in range(2 * RINGS):
            loss = slope * corners[0, k, j] + own_slope * end - corners[1, k, j]
            if loss > gap:
                gap, worst, worst_own = loss, corners[0, k, j], end
    return gap, worst, worst_own


@compiled
def _improve(
    plane: Plane,
    corners: Corners,
    ends: Ends,
    at: float,
    at_own: float,
    slope: float,
    own_slope: float,
    size_of_c: float,
    steps: int,
) -> None:
    """Subgradient steps towards the highest plane at the tangent point, from the Jacobian's slopes."""
    span, width, inverse, best = corners[0].max() - corners[0].min(), ends[-1] - ends[0], slope, plane[2]
    at, at_own = _clipped(at, corners[0].min(), corners[0].max()), _clipped(at_own, ends[0], ends[-1])
    most, most_own = STEEPEST * inverse, STEEPEST * inverse * size_of_c
    if span and width:  # This would be the best one if the terms ended at the second order.
        turn = min(width * inverse, 2.0) * inverse * (at / span - at_own / width)
        slope, own_slope = slope + turn, own_slope - turn * span / width
    for step in range(steps if span and width else 1):
        slope, own_slope = _clipped(slope, -most, most), _clipped(own_slope, -most_own, most_own)
        if np.isnan(slope + own_slope):
            break
        gap, worst, worst_own = _gap(corners, ends, slope, own_slope)
        if gap - slope * at - own_slope * at_own <= best:
            best = gap - slope * at - own_slope * at_own
            plane[0], plane[1], plane[2] = slope, own_slope, gap
        size = STEP * min(gap, inverse * span) / (step + 2)
        slope += size * (at - worst) / span**2
        own_slope += size * (at_own - worst_own) / width**2


@compiled
def _planes(
    rows: _Rows, c: _Coefficients, settings: tuple[float, float, float], steps: int, lean: float
) -> Float[np.ndarray, "rows specs across+along+gap"]:
    out, corners = np.zeros((*c.along.shape, 3)), np.empty((2, SLICES, 2 * RINGS))
    for row in range(len(out)):
        length, reach = rows.length[row], rows.reach[row]
        ends = np.linspace(-rows.fall[row], rows.rise[row], SLICES + 1)
        cells, inverse = _cells(length, reach, ends, settings), _inverse(length, 0.0, settings)
        first, last = length + ends[0], length + ends[-1]
        rise = last * _inverse(last, 0.0, settings) - first * _inverse(first, 0.0, settings)
        secant, regular = rise / (last - first) if last > first else 0.0, np.isfinite(cells).all()
        for spec in range(out.shape[1]):
            along, plane = c.along[row, spec], out[row, spec]
            size_of_c = np.hypot(along, c.across[row, spec])
            if (
                not regular
            ):  # The divisor can be 0, and PyTorch's NaN would spread even through a weight of 0.
                plane[2] = np.inf
            elif reach:  # A level plane holds, since y is no longer than 1.
                plane[2] = size_of_c + along * rows.own[row]
            else:
                plane[0] = inverse
            if 0 < plane[2] < np.inf:
                _corners(rows, c, row, spec, ends, cells, corners)
                at = lean * corners[0].min() if lean else c.point[row, spec]
                _improve(plane, corners, ends, at, rows.point[row], inverse, along * secant, size_of_c, steps)
    return out
