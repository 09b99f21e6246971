"""An attacker who changes few entries: with a budget in the L0 or the L1 norm."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from numpy.typing import ArrayLike
from scipy import sparse

from uamp.models.receptive.opaque_field import Field
from uamp.models.receptive.subgraphs import PerSpec, PerTarget, SpecVectors, SubgraphRows
from uamp.specification.constraints import (
    Limits,
    Room,
    check_attacker,
    checked_limits,
    checked_mask,
    room_within,
    shaped_mask,
)
from uamp.specification.ranking import Ranking, Strengths, largest_gains
from uamp.specification.threat_model import ThreatModel

MOST_RANKED = 256  # Entries. Beyond so many, a bound counts each further one like the last.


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
        offset, slope = largest_gains(*given, self._strengths, ranking)
        return offset, slope, ranking


Threat = ThreatModel | SparseThreat


def threat_on(
    field: Field,
    features: Shaped[np.ndarray, "nodes features"],
    norm: float,
    mask: ArrayLike | None,
    limits: Limits | None,
    log_probability: float = 0.0,
) -> Threat:
    """The limits hold the attacker back unless some entry's noise is extreme, with that probability."""
    check_attacker(norm, mask, limits)
    whole, room, span = shaped_mask(checked_mask(mask), *features.shape), None, np.inf
    if limits is not None:
        values = features[field.sources].astype(float)
        room = room_within(limits, values, field.noise, log_probability - np.log(features.size))
        low, high = checked_limits(limits)
        span = float(np.max(high - low))
    if norm in (0, 1):
        return SparseThreat.on(field, whole, norm, room, span)
    return ThreatModel.on(field, whole, norm, room)
