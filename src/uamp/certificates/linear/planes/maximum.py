"""Planes around the maximum of a group of rows."""

import numpy as np

from uamp._util.arithmetic import ratio
from uamp.certificates.linear.back_substitution import Substitution
from uamp.certificates.linear.planes.enclosure import Box
from uamp.certificates.linear.planes.product import LEAN
from uamp.certificates.linear.relaxation import RAMP
from uamp.models.form.groups import Groups, PerEntry, PerGroup
from uamp.models.receptive.subgraphs import PerUnit, SpecVectors

HALVINGS = 8  # In the search for the upper plane. Any number is valid.


def maximum_planes(groups: Groups, centre: PerUnit, box: Box, point: PerUnit | None) -> Substitution:
    x, (below, above) = centre[groups.members], box.only(groups.members)
    x = x - groups.most(x)[groups.owners]  # So the maximum is 0 at the centre.
    low, high = x - below, x + above
    moves = (-LEAN * below, LEAN * above) if point is None else (point[groups.members],) * 2
    falling, rising = ((x + move).clip(low, high) for move in moves)
    (lower, lower_gap), (upper, upper_gap) = (
        _mix(groups, x, low, high, falling),
        _roof(groups, x, low, high, rising),
    )

    def substitute(c: SpecVectors) -> tuple[list[SpecVectors], np.ndarray]:
        each = c[groups.owners]
        gaps = c * np.where(c > 0, lower_gap[:, None], -upper_gap[:, None])
        return [groups.to_rows(each * np.where(each > 0, lower[:, None], upper[:, None]))], gaps.sum(axis=2)

    return substitute


def _mix(
    groups: Groups, x: PerEntry, low: PerEntry, high: PerEntry, at: PerEntry
) -> tuple[PerEntry, PerGroup]:
    """The maximum is at least any mean. This one favours the winners at the tangent point."""
    best, width, floor = (groups.most(each)[groups.owners] for each in (at, high - low, low))
    weights = (high >= floor) * np.exp(4 * RAMP * ratio(at - best, width).clip(min=-2))
    weights /= groups.total(weights)[groups.owners]
    return weights, -groups.total(weights * x)


def _roof(
    groups: Groups, x: PerEntry, low: PerEntry, high: PerEntry, at: PerEntry
) -> tuple[PerEntry, PerGroup]:
    """The maximum is at most any level, plus the chords of what the entries have above that level."""
    level, too_high, filled = groups.most(low), groups.most(high), ratio(at - low, high - low)
    for _ in range(HALVINGS):
        middle = (level + too_high) / 2
        rises = groups.total(filled * (high > middle[groups.owners])) > 1
        level, too_high = np.where(rises, middle, level), np.where(rises, too_high, middle)
    slopes = ratio((high - level[groups.owners]).clip(min=0), high - low)
    return slopes, (level + groups.total(slopes * (x - low))).clip(min=0)
