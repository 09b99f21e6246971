"""Planes under a product (McCormick, 1976)."""

import numpy as np

from uamp._util.arithmetic import ratio
from uamp.certificates.linear.back_substitution import Substitution
from uamp.certificates.linear.planes.enclosure import Box
from uamp.certificates.linear.relaxation import RAMP
from uamp.models.receptive.subgraphs import PerUnit, SpecVectors

LEAN = 1 / 3  # Without a tangent point, a plane is tight where a value has gone so far towards its worst.


def under_product(
    first: Box, second: Box, first_point: np.ndarray, second_point: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Two slopes and a gap under the product of two changes: a mix of the planes of two opposite corners."""
    (fall, rise), (other_fall, other_rise) = first, second
    gain = first_point * (other_fall + other_rise) + second_point * (fall + rise)
    gain += fall * other_fall - rise * other_rise
    high = 0.5 + ratio(RAMP * gain, (fall + rise) * (other_fall + other_rise)).clip(-0.5, 0.5)
    low = 1 - high
    return (
        high * other_rise - low * other_fall,
        high * rise - low * fall,
        high * rise * other_rise + low * fall * other_fall,
    )


def product_planes(
    centres: tuple[PerUnit, ...], boxes: tuple[Box, Box], points: tuple[PerUnit, ...] | None
) -> Substitution:
    (x, y), (first, second) = centres, boxes
    at_x, at_y = points or (0 * x, 0 * y)
    by_x, by_y, gap = under_product(first, second, at_x, at_y)
    lower = np.array([y + by_x, x + by_y, gap])
    by_x, by_y, gap = under_product(first, Box(second.above, second.below), at_x, -at_y)
    upper = np.array([y - by_x, x + by_y, -gap])

    def substitute(c: SpecVectors) -> tuple[list[SpecVectors], np.ndarray]:
        to_x, to_y, gaps = c * np.where(c > 0, lower[:, :, None], upper[:, :, None])
        return [to_x, to_y], gaps.sum(axis=2)

    return substitute
