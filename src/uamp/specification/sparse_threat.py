"""An attacker who changes few entries: with a budget in the L0 or the L1 norm."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from uamp._kernels.jit import compiled
from uamp.models.receptive.opaque_field import Field
from uamp.models.receptive.subgraphs import PerSpec, PerTarget, SpecVectors, SubgraphRows
from uamp.specification.threat_model import Room, ThreatModel

MOST_RANKED = 256  # Entries. Beyond so many, a bound counts each further one like the last.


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


@dataclass(frozen=True, eq=False)
class SparseThreat:
    """Moving an entry as far as it can go costs 1 of an L0 budget, and its room of an L1 budget."""

    norm: float
    room: Room
    """Infinite where there are no limits, and zero outside the mask."""
    weight: Float[np.ndarray, "features width"] | None
    unit: float
    """The usual cost of an entry, which says how many to rank."""
    widest: int
    is_proportional: bool

    @classmethod
    def on(
        cls,
        field: Field,
        whole: Bool[np.ndarray, "#nodes features"],
        norm: float,
        room: Room | None,
        span: float,
    ) -> Self:
        allowed = whole if len(whole) == 1 else whole[field.sources]
        masked = Room(*(np.where(allowed, side, 0) for side in room or (np.inf, np.inf)))
        unit = span if norm == 1 and span > 0 else 1.0
        return cls(float(norm), masked, field.noise.weight, unit, field.most_channels, room is None)

    @cached_property
    def allowed(self) -> Bool[np.ndarray, "#sources features"]:
        return (self.room.down > 0) | (self.room.up > 0)

    def only(self, sources: Int[np.ndarray, " rows"]) -> Self:
        return replace(self, room=self.room.only(sources))

    def support(
        self, direction: SpecVectors, eps: PerTarget, sources: SubgraphRows
    ) -> tuple[PerSpec, PerSpec]:
        """As `ThreatModel.support`. For any s, a budget r gains at most `r s + sum(cost * max(gain - s, 0))`.

        Gains are per unit of cost, and s is that of the entry at which eps runs out, which is exact at eps.
        """
        counts = np.minimum(np.minimum(eps, 1e100) / self.unit + 1 + self.spare, MOST_RANKED)
        offset, slope, _ = self._largest(direction, counts.astype(np.int64), eps, sources, recorded=0)
        return offset, slope

    @property
    def spare(self) -> int:
        """Entries with little room leave a part of an L1 budget to so many further ones."""
        return 16 * (self.norm == 1 and not self.is_proportional)

    def ranked(self, direction: SpecVectors, count: int, sources: SubgraphRows) -> Ranking:
        """Each entry moves as far as it can. Where too few can move, the others have the move 0."""
        counts = np.full(len(sources.sizes), count + self.spare)
        return self._largest(direction, counts, 0.0 * counts, sources, recorded=counts[0])[2]

    def within(self, ranking: Ranking, budget: PerSpec) -> Ranking:
        """The strongest entries that the budget pays for. An L1 budget may pay for a part of the last."""
        budget, moves = budget[..., None], ranking.moves
        if self.norm == 0:
            return ranking._replace(moves=moves * (np.arange(moves.shape[2]) < np.floor(budget)))
        spent = np.minimum(np.abs(moves).cumsum(axis=2), budget)
        return ranking._replace(moves=np.sign(moves) * np.minimum(np.diff(spent, prepend=0), np.abs(moves)))

    def pushed(self, ranking: Ranking, rows: int) -> SpecVectors:
        """The change of the inputs."""
        specs, features = ranking.moves.shape[1], self.room.up.shape[1]
        places = ranking.rows * specs + np.arange(specs)[:, None], ranking.features
        moves = sparse.coo_array(
            (ranking.moves.ravel(), [each.ravel() for each in places]), (rows * specs, features)
        )
        return (moves.toarray() if self.weight is None else moves @ self.weight).reshape(rows, specs, -1)

    def worst_change(self, direction: SpecVectors, eps: PerTarget, sources: SubgraphRows) -> SpecVectors:
        ranking = self.ranked(direction, int(min(eps.max() / self.unit + 1, MOST_RANKED)), sources)
        return self.pushed(self.within(ranking, eps[:, None]), len(direction))

    @cached_property
    def _strengths(self) -> Strengths:
        reach = np.maximum(*(side.max(axis=0) for side in self.room))
        return Strengths.of(self.weight, reach if self.norm == 0 else 1.0 * (reach > 0))

    def _largest(
        self,
        direction: SpecVectors,
        counts: Int[np.ndarray, " targets"],
        eps: PerTarget,
        sources: SubgraphRows,
        recorded: int,
    ) -> tuple[PerSpec, PerSpec, Ranking]:
        shape = len(counts), direction.shape[1], recorded
        ranking = Ranking(np.zeros(shape, np.int64), np.zeros(shape, np.int64), np.zeros(shape))
        rows = sources.rows if len(self.room.up) > 1 else np.zeros_like(sources.rows)
        given = np.ascontiguousarray(direction), sources.starts, rows, self.room, self.norm == 0, counts, eps
        offset, slope = _largest_gains(*given, self._strengths, ranking)
        return offset, slope, ranking


Threat = ThreatModel | SparseThreat


@compiled
def _largest_gains(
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
