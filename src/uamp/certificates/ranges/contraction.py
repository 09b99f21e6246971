"""The least change of one output of `Kinks`: a move that reaches a low one, and a bound on all.

To prove a goal, suppose that the output falls below it. A linear bound then confines the move to the
surroundings of one corner. There the units have shorter intervals, which give a better bound, and so on.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from uamp._kernels.jit import compiled
from uamp.attacks.extremes import STEPS
from uamp.certificates.ranges.kinks import Kinks

# These decide only how tight a bound is.
ROUNDS = 16
TOLERANCE = 0.002  # Of the change that was reached. A bound so near to it is not improved.
AMBITION = 0.6  # A goal closes so much of the gap between the bound and the attack.
PATIENCE = 0.15  # A round must gain so much of the way to the goal, or the goal comes nearer.

Symbols = Float[np.ndarray, " symbols"]


class _Work(NamedTuple):
    """One linear function of the symbols, and the arrays that its search overwrites."""

    target: Symbols
    entries: Int[np.ndarray, " needed"]
    units: Int[np.ndarray, " needed"]
    point: Symbols
    best: Float[np.ndarray, " entries"]
    weights: Symbols
    """Of the last linear bound."""
    z: Float[np.ndarray, " units"]
    """The units' inputs at the point."""
    ends: Float[np.ndarray, "low+high units"]
    lower: Float[np.ndarray, " units"]
    """The slopes of the units' lower lines."""


def lowest(kinks: Kinks, output: int, sign: float) -> tuple[float, float, Float[np.ndarray, " entries"]]:
    """Of the sign times that output's change: the bound, the value reached, and the move in half widths."""
    count = len(kinks.centre)
    target, point, weights = np.zeros((3, kinks.entries + count))
    _add_row(kinks, count + output, sign, target)
    needed, best = _with_ancestors(kinks, target != 0), np.zeros(kinks.entries)
    entries, units = np.flatnonzero(needed[: kinks.entries]), np.flatnonzero(needed[kinks.entries :])
    work = _Work(
        target, entries, units, point, best, weights, np.zeros(count), np.zeros((2, count)), np.zeros(count)
    )
    bound, reached = _prove(kinks, work, _attack(kinks, work))
    return bound, reached, best


@compiled
def _attack(kinks: Kinks, work: _Work) -> float:
    reached = _visit(kinks, work, 0.0, 0.0)
    for step in STEPS[:-1]:
        for k in work.units:
            work.ends[0, k] = work.ends[1, k] = work.z[k]
        _substitute(kinks, work)  # On intervals of one point, its weights are the gradient.
        reached = _visit(kinks, work, step, reached)
    return reached


@compiled
def _prove(kinks: Kinks, work: _Work, reached: float) -> tuple[float, float]:
    """The intervals hold wherever the function is below `goal`. The corners may improve on the attack."""
    proved = goal = last = -np.inf
    for done in range(ROUNDS):
        anew = proved >= goal
        goal = np.inf if anew else goal
        for k in work.units:
            if anew:
                work.ends[0, k], work.ends[1, k] = kinks.low[k], kinks.high[k]
            # A lower line turns towards the side on which the last point had its unit.
            side = work.z[k] / (work.ends[1, k] - work.ends[0, k] + 1e-300)
            work.lower[k] = min(max(work.lower[k] + side if done else 0.5 + 4 * side, 0.0), 1.0)
        bound = _substitute(kinks, work)
        proved, reached = max(proved, min(bound, goal)), _visit(kinks, work, 1.0, reached)
        if proved >= (1 + TOLERANCE) * reached:
            break
        if anew or (bound < goal and bound - last < PATIENCE * (goal - last)):
            goal = proved + AMBITION * (min(goal, reached) - proved)
        last = bound
        if proved < goal and not _contract(kinks, work, goal - bound):
            proved = goal
    return proved, reached


@compiled
def _visit(kinks: Kinks, work: _Work, step: float, reached: float) -> float:
    """Move the point so far towards the bound's lowest corner. It gives the least value so far."""
    (starts, columns, values), point, value = kinks.matrix, work.point, 0.0
    for i in work.entries:
        point[i] -= step * (np.sign(work.weights[i]) + point[i])
        value += work.target[i] * point[i]
    for k in work.units:
        z = kinks.centre[k]
        for place in range(starts[k], starts[k + 1]):
            z += values[place] * point[columns[place]]
        work.z[k], point[kinks.entries + k] = z, _symbol(kinks, k, z)
        value += work.target[kinks.entries + k] * point[kinks.entries + k]
    if value < reached:
        for i in work.entries:
            work.best[i] = point[i]
    return min(value, reached)


@compiled
def _substitute(kinks: Kinks, work: _Work) -> float:
    """A lower bound where the units keep to their intervals: the least value of a linear one."""
    weights, bound = work.weights, 0.0
    for i in work.entries:
        weights[i] = work.target[i]
    for k in work.units:
        weights[kinks.entries + k] = work.target[kinks.entries + k]
    for k in work.units[::-1]:
        weight, low, high = weights[kinks.entries + k], work.ends[0, k], work.ends[1, k]
        if high <= 0 or low >= 0:
            slope = 1.0 * (high > 0)
        elif weight > 0:
            slope = work.lower[k]
        else:
            slope = high / (high - low)
            bound -= weight * slope * low
        factor = weight * (slope - kinks.slope[k])
        bound += factor * kinks.centre[k] - weight * kinks.rest[k]
        _add_row(kinks, k, factor, weights)
    for i in work.entries:
        bound -= abs(weights[i])
    return bound


@compiled
def _contract(kinks: Kinks, work: _Work, slack: float) -> bool:
    """Shorten the intervals to the moves that raise the linear bound by at most `slack`, if there are any."""
    (starts, columns, values), ends = kinks.matrix, work.ends
    least, most = np.empty(len(work.point)), np.empty(len(work.point))  # Of each unit's symbol.
    for k in work.units:
        low = high = kinks.centre[k]
        first, split = np.int64(starts[k]), np.int64(starts[k + 1])
        while split > first and columns[split - 1] >= kinks.entries:
            split -= 1
            a, b = values[split] * least[columns[split]], values[split] * most[columns[split]]
            low, high = low + min(a, b), high + max(a, b)
        low -= _knapsack(columns[first:split], values[first:split], -1.0, work.weights, slack)
        high += _knapsack(columns[first:split], values[first:split], 1.0, work.weights, slack)
        low, high = max(ends[0, k], low), min(ends[1, k], high)
        if low > high:
            return False
        ends[0, k], ends[1, k] = low, high
        least[kinks.entries + k] = _symbol(kinks, k, min(max(0.0, low), high))
        most[kinks.entries + k] = max(_symbol(kinks, k, low), _symbol(kinks, k, high))
    return True


@compiled
def _knapsack(columns: np.ndarray, values: np.ndarray, sign: float, weights: Symbols, slack: float) -> float:
    """A bound on a linear function of those moves. Any price for the slack gives one."""
    at_corner = size = cost = 0.0
    for place in range(len(columns)):
        weight = weights[columns[place]]
        at_corner -= sign * values[place] * math.copysign(1.0, weight)
        size, cost = size + abs(values[place]), cost + abs(weight)
    most, price = size, size / max(cost, 1e-100 * size + 1e-300)
    for factor in (3.0, 1.7, 1.3, 1.0):
        profits = spent = 0.0
        for place in range(len(columns)):
            weight = weights[columns[place]]
            profit = sign * values[place] * math.copysign(1.0, weight) - price * abs(weight)
            profits, spent = profits + max(profit, 0.0), spent + abs(weight) * (profit > 0)
        most = min(most, at_corner + price * slack + 2 * profits)
        price = price * factor if 2 * spent > slack else price / factor
    return most


@compiled
def _symbol(kinks: Kinks, unit: int, z: float) -> float:
    return max(z, 0.0) - kinks.slope[unit] * z - kinks.rest[unit]


@compiled
def _add_row(kinks: Kinks, row: int, factor: float, out: Symbols) -> None:
    starts, columns, values = kinks.matrix
    for place in range(starts[row], starts[row + 1]):
        out[columns[place]] += factor * values[place]


@compiled
def _with_ancestors(kinks: Kinks, needed: np.ndarray) -> np.ndarray:
    starts, columns, _ = kinks.matrix
    for k in range(len(kinks.centre) - 1, -1, -1):
        if needed[kinks.entries + k]:
            for place in range(starts[k], starts[k + 1]):
                needed[columns[place]] = True
    return needed
