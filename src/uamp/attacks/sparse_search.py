"""The attack with an L0 or L1 budget: move the entries with the largest gains, for ever larger budgets."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool

from uamp.attacks.search import NO_MOVE, Aim, Found, Move, Search
from uamp.attacks.targets import Logits
from uamp.models.receptive.field import Targets
from uamp.models.receptive.subgraphs import PerSpec, PerTarget, SpecVectors
from uamp.specification.sparse_threat import Ranking, SparseThreat

GROWTH = 1.15
MOST_BUDGETS = 120
MOST_ENTRIES = 2048
_BISECTIONS = 30
LEAKS = (0.0, 0.1, 0.0)  # A round for each, which ranks the entries by the sum of the gradients so far.


@dataclass(frozen=True, eq=False)
class SparseSearch(Search):
    threat: SparseThreat

    def flip(self, targets: Targets) -> Found:
        size, outputs = np.full(len(targets), np.inf), self.claim.outputs[targets]
        moves = [NO_MOVE] * len(targets)
        waiting, budget, aim = np.arange(len(targets)), np.ones(len(targets)), self.aim(targets)
        if self.threat.norm == 1:
            budget = self.distances(aim).min(axis=1).clip(1e-9, 1e9) / 2
        for _ in range(MOST_BUDGETS):
            ranking, flipped, lead = self._try(aim, budget[waiting])
            if (done := flipped.any(axis=1)).any():
                ranking, logits = self._shortest(aim, ranking, budget[waiting], lead)
                sizes = np.where(flipped, np.linalg.norm(ranking.moves, self.threat.norm, axis=2), np.inf)
                for own, spec in zip(np.flatnonzero(done), sizes.argmin(axis=1)[done], strict=True):
                    size[waiting[own]], outputs[waiting[own]] = sizes[own, spec], logits[own, spec]
                    moves[waiting[own]] = self._as_move(aim, *(each[own, spec] for each in ranking))
            budget = (
                GROWTH * budget if self.threat.norm else np.maximum(budget + 1, np.floor(GROWTH * budget))
            )
            going_on = ~done & (budget[waiting] < MOST_ENTRIES * self.threat.unit)
            if not going_on.any():
                break
            if not going_on.all():
                waiting = waiting[going_on]
                aim = self.aim(targets[waiting])
        return Found(size, outputs, moves)

    def _try(self, aim: Aim, budget: PerTarget) -> tuple[Ranking, Bool[np.ndarray, "targets specs"], PerSpec]:
        """For each condition, a ranking of entries, whether the budget flips, and the lead needed."""
        network, lead = aim.network, aim.claim.rounding
        count = int(min(budget.max() / self.threat.unit, MOST_ENTRIES))
        point, total, best, flipped = aim.inputs, np.zeros(1), None, np.zeros(aim.conditions.shape, bool)
        for leak in LEAKS:
            total = total + network.with_gradient(point, aim.specification, leak)[1]
            ranking = self.threat.ranked(total, count + int(self.threat.norm), network.sources)
            kept = flipped[..., None]
            best = Ranking(
                *(np.where(kept, old, new) for old, new in zip(best or ranking, ranking, strict=True))
            )
            point = self._point(aim, best, budget[:, None])
            logits = network.logits(point)
            flipped = _flips(aim, logits, lead)
        assert best
        lead = self.lead(aim, point) if flipped.any() else lead
        return best, _flips(aim, logits, lead), lead

    def _shortest(
        self, aim: Aim, ranking: Ranking, budget: PerTarget, lead: PerSpec
    ) -> tuple[Ranking, Logits]:
        """Bisect the budget along each ranking. Every budget that is kept has flipped in a forward pass."""
        low, high = np.zeros(aim.conditions.shape), budget[:, None] * np.ones(aim.conditions.shape)
        for _ in range(_BISECTIONS if self.threat.norm else int(budget.max()).bit_length() - 1):
            middle = (low + high) / 2
            flips = _flips(aim, aim.network.logits(self._point(aim, ranking, middle)), lead)
            low, high = np.where(flips, low, middle), np.where(flips, middle, high)
        return self.threat.within(ranking, high), aim.network.logits(self._point(aim, ranking, high))

    def _point(self, aim: Aim, ranking: Ranking, budget: PerSpec) -> SpecVectors:
        return aim.inputs + self.threat.pushed(self.threat.within(ranking, budget), len(aim.inputs))

    def _as_move(self, aim: Aim, rows: np.ndarray, features: np.ndarray, moves: np.ndarray) -> Move:
        sources = self.field.sources[aim.network.sources.rows[rows[moves != 0]]]
        touched, places = np.unique(sources, return_inverse=True)
        values = np.zeros((len(touched), self.features.shape[1]))
        values[places, features[moves != 0]] = moves[moves != 0]
        return Move(touched, values)


def _flips(aim: Aim, logits: Logits, lead: PerSpec) -> Bool[np.ndarray, "targets specs"]:
    """Whether any condition fails by more than `lead`, pursued or not."""
    return aim.claim.at(logits).min(axis=2) + lead < 0
