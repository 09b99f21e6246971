"""A `Hop` on many branches at once: its intervals forwards, and each change's score backwards.

A branch gives each change a status, and says how many more changes each node may get.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from uamp._kernels.jit import compiled

PRESENT, FREE = 1, 2
"""The bits of a status: the change's edges exist, and it may still be made."""
DRIFT = 1e-14  # Of a degree. It covers the rounding in a difference of sums.

Status = Int[np.ndarray, "branches changes+1"]
Room = Int[np.ndarray, "branches nodes+1"]
Values = Float[np.ndarray, "rows #branches channels"]
Scores = Float[np.ndarray, "branches changes count"]


class Slots(NamedTuple):
    """The rows of a `Hop` that one target needs, with the target's own numbers for nodes and changes."""

    starts: Int[np.ndarray, " rows+1"]
    node: Int[np.ndarray, " rows"]
    whole: Bool[np.ndarray, " rows"]
    """The row has a slot for each change that its node owns."""
    change: Int[np.ndarray, " slots"]
    owned: Bool[np.ndarray, " slots"]
    degree: Float[np.ndarray, " slots"]
    entries: Int[np.ndarray, " slots+1"]
    column: Int[np.ndarray, " entries"]
    weight: Float[np.ndarray, " entries"]
    exponent: float
    floor: float


@compiled
def _factor(degree: float, exponent: float, floor: float) -> float:
    degree = max(degree, floor)
    if exponent == 0:
        return 1.0
    if degree == 0:
        return 0.0
    if exponent == -0.5:
        return 1 / np.sqrt(degree)
    return 1 / degree if exponent == -1 else degree**exponent


@compiled
def _factors(low: float, high: float, size: float, least: float, exponent: float, floor: float) -> tuple:
    """The least and the greatest factor of a degree in an interval. None lies between 0 and `least`."""
    low, high = low - DRIFT * size, high + DRIFT * size
    at_zero = _factor(0.0, exponent, floor)
    if high < least:
        return at_zero, at_zero
    one, other = _factor(max(low, least), exponent, floor), _factor(high, exponent, floor)
    third = at_zero if low <= 0 else one
    return min(one, min(other, third)), max(one, max(other, third))


@compiled
def hop_values(hop: Slots, status: Status, x: Values, out: Values) -> None:
    """Add the hop's value on each branch's own graph to `out`."""
    for row in range(len(hop.node)):
        for b in range(len(status)):
            degree, own = 0.0, b % x.shape[1]
            for slot in range(hop.starts[row], hop.starts[row + 1]):
                degree += hop.degree[slot] * (status[b, hop.change[slot]] & PRESENT)
            factor = _factor(degree, hop.exponent, hop.floor)
            for slot in range(hop.starts[row], hop.starts[row + 1]):
                if status[b, hop.change[slot]] & PRESENT:
                    for entry in range(hop.entries[slot], hop.entries[slot + 1]):
                        weight, column = factor * hop.weight[entry], hop.column[entry]
                        for k in range(x.shape[2]):
                            out[row, b, k] += weight * x[column, own, k]


@compiled
def hop_intervals(
    hop: Slots, status: Status, room: Room, middle: Values, radius: Values, low: Values, high: Values
) -> None:
    """Each channel meets its own worst changes, for each number of deletions and of additions.

    The vectors here hold the degree's lower end and its negated upper end, and then the channels'. So the
    worst changes are those with the least entries.
    """
    width, depth = middle.shape[2], 0
    for b in range(len(room)):
        for node in range(room.shape[1]):
            depth = max(depth, room[b, node])
    ends = 2 + 2 * width
    own, total, worst = np.empty(ends), np.empty(ends), np.empty((2, depth + 1, ends))
    for row in range(len(hop.node)):
        for b in range(len(status)):
            most, given, least = room[b, hop.node[row]], b % middle.shape[1], np.inf
            deletions, additions, used = 0, 0, 2
            for slot in range(hop.starts[row], hop.starts[row + 1]):
                if hop.change[slot] >= 0 and hop.entries[slot + 1] > hop.entries[slot]:
                    used = ends
            for k in range(ends):
                total[k] = 0
                for n in range(most + 1):
                    worst[0, n, k] = worst[1, n, k] = np.inf if n and k < used else 0
            for slot in range(hop.starts[row], hop.starts[row + 1]):
                state = status[b, hop.change[slot]]
                if not state:
                    continue
                reach = ends if hop.change[slot] < 0 else used
                own[0], own[1] = hop.degree[slot], -hop.degree[slot]
                least = min(least, own[0]) if own[0] > 0 else least
                for k in range(2, reach):
                    own[k] = 0
                for entry in range(hop.entries[slot], hop.entries[slot + 1]):
                    weight, column = hop.weight[entry], hop.column[entry]
                    for k in range(width):
                        centre, half = (
                            weight * middle[column, given, k],
                            abs(weight) * radius[column, given, k],
                        )
                        own[2 + k] += centre - half
                        own[2 + width + k] -= centre + half
                if state & PRESENT:
                    for k in range(reach):
                        total[k] += own[k]
                        own[k] = -own[k]
                if state & FREE:
                    kind = 0 if state & PRESENT else 1
                    deletions, additions = deletions + 1 - kind, additions + kind
                    for n in range(1, min(most, additions if kind else deletions) + 1):
                        for k in range(used):
                            held = worst[kind, n, k]
                            worst[kind, n, k], own[k] = min(held, own[k]), max(held, own[k])
            for n in range(1, most + 1):
                for k in range(used):
                    worst[0, n, k] += worst[0, n - 1, k]
                    worst[1, n, k] += worst[1, n - 1, k]
            for k in range(width):
                low[row, b, k], high[row, b, k] = np.inf, -np.inf
            for gone in range(min(most, deletions) + 1):
                for new in range(min(most - gone, additions) + 1):
                    for k in range(ends):
                        own[k] = total[k] + worst[0, gone, k] + worst[1, new, k]
                    small, large = _factors(own[0], -own[1], total[0], least, hop.exponent, hop.floor)
                    for k in range(width):
                        under, over = own[2 + k], -own[2 + width + k]
                        low[row, b, k] = min(low[row, b, k], min(small * under, large * under))
                        high[row, b, k] = max(high[row, b, k], max(small * over, large * over))


@compiled
def hop_scores(
    hop: Slots,
    status: Status,
    room: Room,
    middle: Values,
    radius: Values,
    coefficients: Values,
    carried: Values,
    scores: Scores,
) -> None:
    """Carry the coefficients through the branch's own hop, and charge the rest to the changes.

    `scores[b, e, j]` gets what change e adds at least, if it is one of j + 1 changes that its owner gets.
    """
    depth, width = scores.shape[2], coefficients.shape[2]
    sent = np.empty((len(hop.change), 2))
    extremes, factors, by_count = np.empty((2, depth + 1)), np.empty((depth + 1, 2)), np.empty(depth + 1)
    for row in range(len(hop.node)):
        for b in range(len(status)):
            size = 0.0
            for k in range(width):
                size += abs(coefficients[row, b, k])
            if size == 0:
                continue
            most, given = room[b, hop.node[row]], b % middle.shape[1]
            degree, least, free, foreign = 0.0, np.inf, 0, 0
            for n in range(most + 1):
                extremes[0, n] = extremes[1, n] = np.inf if n else 0
            for slot in range(hop.starts[row], hop.starts[row + 1]):
                state = status[b, hop.change[slot]]
                degree += hop.degree[slot] * (state & PRESENT)
                least = min(least, hop.degree[slot]) if state and hop.degree[slot] > 0 else least
                if state & FREE:
                    free, foreign = free + 1, foreign + (0 if hop.owned[slot] else 1)
                    for side in range(2):
                        step = hop.degree[slot] * (1 - 2 * (state & PRESENT)) * (1 - 2 * side)
                        for n in range(1, min(most, free) + 1):
                            extremes[side, n], step = (
                                min(extremes[side, n], step),
                                max(extremes[side, n], step),
                            )
            most, usual = min(most, free), _factor(degree, hop.exponent, hop.floor)
            for n in range(1, most + 1):
                extremes[0, n] += extremes[0, n - 1]
                extremes[1, n] += extremes[1, n - 1]
            total_low, total_high = 0.0, 0.0
            for slot in range(hop.starts[row], hop.starts[row + 1]):
                state, centre, half = status[b, hop.change[slot]], 0.0, 0.0
                for entry in range(hop.entries[slot], hop.entries[slot + 1] if state else 0):
                    column = hop.column[entry]
                    for k in range(width if most else 0):
                        weight = hop.weight[entry] * coefficients[row, b, k]
                        centre += weight * middle[column, given, k]
                        half += abs(weight) * radius[column, given, k]
                    for k in range(width if state & PRESENT else 0):
                        carried[column, b, k] += usual * hop.weight[entry] * coefficients[row, b, k]
                sent[slot, 0], sent[slot, 1] = centre - half, centre + half
                if state & PRESENT:
                    total_low, total_high = total_low + centre - half, total_high + centre + half
            last = np.nan
            for slot in range(hop.starts[row], hop.starts[row + 1] if most else 0):
                change = hop.change[slot]
                if not status[b, change] & FREE:
                    continue
                deleted, low, high = status[b, change] & PRESENT, sent[slot, 0], sent[slot, 1]
                step = -hop.degree[slot] if deleted else hop.degree[slot]
                for n in range(1, most + 1):
                    if step != last:
                        factors[n, 0], factors[n, 1] = _factors(
                            degree + max(extremes[0, n], step + extremes[0, n - 1]),
                            degree + min(-extremes[1, n], step - extremes[1, n - 1]),
                            degree,
                            least,
                            hop.exponent,
                            hop.floor,
                        )
                    by_count[n] = np.inf
                    for side in range(2):
                        factor = factors[n, side]
                        rise = factor - usual
                        score = rise * (total_low if rise >= 0 else total_high) / n
                        if deleted:
                            score -= rise * (low if rise >= 0 else high) + usual * high
                        else:
                            score += factor * low
                        by_count[n] = min(by_count[n], score)
                    # The score is linear on each side of the usual factor, and may be least at that kink.
                    if deleted and factors[n, 0] < usual < factors[n, 1]:
                        by_count[n] = min(by_count[n], -usual * high)
                last = step
                for j in range(1, depth + 1):
                    owned = hop.owned[slot]
                    score = by_count[min(j, most) if owned and hop.whole[row] else 1]
                    for n in range(
                        j if owned and hop.whole[row] else 1, min(most, j + foreign if owned else most) + 1
                    ):
                        score = min(score, by_count[n])
                    scores[b, change, j - 1] += score


@compiled
def least_totals(
    scores: Scores,
    status: Status,
    room: Room,
    left: Int[np.ndarray, " branches"],
    owner: Int[np.ndarray, " changes"],
    out: Float[np.ndarray, " branches"],
) -> None:
    """The least sum of at most `left` scores: a knapsack over the owners, whose changes are consecutive."""
    depth = scores.shape[2]
    best, lowest = np.empty(depth + 1), np.empty((depth, depth))
    for b in range(len(status)):
        for n in range(depth + 1):
            best[n] = 0
        free = 0
        for change in range(len(owner)):
            most = room[b, owner[change]]
            if status[b, change] & FREE:
                for j in range(most):
                    score = scores[b, change, j]
                    for n in range(min(j + 1, free)):
                        lowest[j, n], score = min(lowest[j, n], score), max(lowest[j, n], score)
                    if free <= j:
                        lowest[j, free] = score
                free += 1
            if change + 1 == len(owner) or owner[change + 1] != owner[change]:
                for j in range(min(most, free)):
                    for n in range(j):
                        lowest[j, j] += lowest[j, n]
                for n in range(left[b], 0, -1):
                    for j in range(min(n, min(most, free))):
                        best[n] = min(best[n], best[n - j - 1] + lowest[j, j])
                free = 0
        out[b] = best[left[b]]
