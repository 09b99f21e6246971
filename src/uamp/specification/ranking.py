"""Find the few entries of the features whose moves lower a linear function most."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from uamp._kernels.jit import compiled
from uamp.models.receptive.subgraphs import PerSpec, PerTarget, SpecVectors
from uamp.specification.constraints import Room


class Ranking(NamedTuple):
    """For each row of the specification, the entries whose moves lower it most, the strongest first."""

    rows: Int[np.ndarray, "targets specs ranks"]
    """Among the subgraphs' rows."""
    features: Int[np.ndarray, "targets specs ranks"]
    moves: Float[np.ndarray, "targets specs ranks"]


class Strengths(NamedTuple):
    """The most that each feature gains along a unit direction: along each channel, and last along any."""

    order: Int[np.ndarray, "width+1 features"]
    falling: Float[np.ndarray, "width+1 features"]
    weight: Float[np.ndarray, "features width"]
    """Empty where the features are the channels."""

    @classmethod
    def of(
        cls, weight: Float[np.ndarray, "features width"] | None, reach: Float[np.ndarray, " features"]
    ) -> "Strengths":
        lengths = 1 if weight is None else np.vstack([np.abs(weight.T), np.linalg.norm(weight, axis=1)])
        # Rounded up, because they decide which entries are never looked at.
        strength = np.atleast_2d(reach * lengths * (1 + 1e-9))
        order = np.argsort(-strength, kind="stable")
        given = np.empty((0, 0)) if weight is None else np.ascontiguousarray(weight)
        return cls(order, np.take_along_axis(strength, order, axis=1), given)


@compiled
def largest_gains(
    direction: SpecVectors,
    starts: Int[np.ndarray, " targets+1"],
    rows: Int[np.ndarray, " rows"],
    room: Room,
    by_room: bool,
    counts: Int[np.ndarray, " targets"],
    eps: PerTarget,
    strengths: Strengths,
    ranking: Ranking,
) -> tuple[PerSpec, PerSpec]:
    """List the `counts` largest gains. Gives their excess over the one at which eps runs out, and that one.

    An entry gains its coefficient, times its room if `by_room`. By Cauchy and Schwarz, a row's weak
    features cannot enter the list once it is strong enough, so most are never multiplied out.
    """
    (order, falling, weight), (down, up) = strengths, room
    specs, width = direction.shape[1:]
    excess, least = np.zeros((len(counts), specs)), np.zeros((len(counts), specs))
    for target in range(len(counts)):
        first, count, size = starts[target], counts[target], starts[target + 1] - starts[target]
        gains, lengths, lists = np.empty(count), np.empty(size), np.empty(size, np.int64)
        entries, moves = np.zeros((count, 2), np.int64), np.zeros(count)
        for spec in range(specs):
            gains[:], moves[:], entries[:] = 0, 0, 0
            for k in range(size):
                squares, used, last_used = 0.0, 0, 0
                for channel in range(width):
                    value = direction[first + k, spec, channel]
                    squares += value * value
                    used, last_used = used + (value != 0), (channel if value != 0 else last_used)
                lengths[k] = np.sqrt(squares)
                lists[k] = last_used if used == 1 and len(weight) else len(order) - 1
            longest = int(lengths.argmax())
            for step in range(size):
                k = longest if step == 0 else 0 if step == longest else step  # The longest fills the list.
                row, own = first + k, lists[k]
                for rank in range(order.shape[1]):
                    if lengths[k] * falling[own, rank] <= gains[count - 1]:
                        break
                    feature = order[own, rank]
                    if own < len(order) - 1:
                        coefficient = weight[feature, own] * direction[row, spec, own]
                    else:
                        coefficient = 0.0 if len(weight) else direction[row, spec, feature]
                        for channel in range(weight.shape[1]):
                            coefficient += weight[feature, channel] * direction[row, spec, channel]
                    move = -down[rows[row], feature] if coefficient > 0 else up[rows[row], feature]
                    gain = abs(coefficient) * (abs(move) if by_room else 1.0 * (move != 0))
                    if gain <= gains[count - 1]:
                        continue
                    place = count - 1
                    while place and gains[place - 1] < gain:
                        gains[place], moves[place] = gains[place - 1], moves[place - 1]
                        entries[place, 0], entries[place, 1] = entries[place - 1, 0], entries[place - 1, 1]
                        place -= 1
                    gains[place], moves[place] = gain, move
                    entries[place, 0], entries[place, 1] = row, feature
            excess[target, spec], least[target, spec] = _spend(gains, moves, by_room, eps[target])
            for place in range(ranking.moves.shape[2]):
                ranking.rows[target, spec, place] = max(entries[place, 0], first)
                ranking.features[target, spec, place] = entries[place, 1]
                ranking.moves[target, spec, place] = moves[place]
    return excess, least


@compiled
def _spend(
    gains: Float[np.ndarray, " ranks"], moves: Float[np.ndarray, " ranks"], by_room: bool, eps: float
) -> tuple[float, float]:
    spent, excess = 0.0, 0.0
    for place in range(len(gains) - 1):
        cost = 1.0 if by_room else abs(moves[place])
        if spent + cost > eps:
            return excess, gains[place]
        spent += cost
        excess += spent * (gains[place] - gains[place + 1])
    return excess, gains[-1]
