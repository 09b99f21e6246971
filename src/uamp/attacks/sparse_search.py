"""The attack with an L0 or L1 budget: move the entries with the largest gains, for ever larger budgets."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Shaped

from uamp._util.arithmetic import ratio
from uamp.attacks.rounding import Rounding
from uamp.attacks.search import NO_FLIP, Move
from uamp.attacks.targets import TargetNetwork, targets_of
from uamp.models.receptive.field import Targets
from uamp.models.receptive.opaque_field import Field
from uamp.models.receptive.subgraphs import PerSpec, PerTarget
from uamp.specification.claim import Margins
from uamp.specification.sparse_threat import Ranking, SparseThreat

GROWTH = 1.15
MOST_BUDGETS = 120
MOST_ENTRIES = 2048
_BISECTIONS = 30
LEAKS = (0.0, 0.1, 0.0)  # A round for each, which ranks the entries by the sum of the gradients so far.


@dataclass(frozen=True, eq=False)
class SparseSearch:
    field: Field
    features: Shaped[np.ndarray, "nodes features"]
    threat: SparseThreat
    margins: Margins
    rounding: Rounding

    def flip(self, targets: Targets) -> tuple[PerTarget, Targets, list[Move]]:
        """Each target's radius, new label and move."""
        radius, new_label = np.full(len(targets), np.inf), np.full(len(targets), NO_FLIP)
        moves = [Move(np.zeros(0, int), np.zeros((0, self.features.shape[1])))] * len(targets)
        waiting, budget = np.arange(len(targets)), np.ones(len(targets))
        network = targets_of(self.field, targets)
        if self.threat.norm == 1:
            budget = self._linearised_distance(network, targets)
        for _ in range(MOST_BUDGETS):
            ranking, flipped, lead = self._try(network, targets[waiting], budget[waiting])
            if (done := flipped.any(axis=1)).any():
                ranking, sizes, labels = self._shortest(
                    network, targets[waiting], ranking, flipped, budget[waiting], lead
                )
                for own, spec in zip(np.flatnonzero(done), sizes.argmin(axis=1)[done], strict=True):
                    radius[waiting[own]], new_label[waiting[own]] = sizes[own, spec], labels[own, spec]
                    moves[waiting[own]] = self._as_move(network, *(each[own, spec] for each in ranking))
            budget = (
                GROWTH * budget if self.threat.norm else np.maximum(budget + 1, np.floor(GROWTH * budget))
            )
            going_on = ~done & (budget[waiting] < MOST_ENTRIES * self.threat.unit)
            if not going_on.any():
                break
            if not going_on.all():
                waiting = waiting[going_on]
                network = targets_of(self.field, targets[waiting])
        return radius, new_label, moves

    def _linearised_distance(self, network: TargetNetwork, targets: Targets) -> PerTarget:
        margins, sources = self.margins[targets], network.sources
        _, gradient = network.with_gradient(self.field.inputs[sources.rows, None], margins.specification, 0.1)
        _, steepest = self.threat.support(gradient, np.zeros(len(targets)), sources)
        return ratio(margins.values, steepest, otherwise=np.inf).min(axis=1).clip(1e-9, 1e9) / 2

    def _try(
        self, network: TargetNetwork, targets: Targets, budget: PerTarget
    ) -> tuple[Ranking, Bool[np.ndarray, "targets specs"], PerSpec]:
        """For each other class, a ranking of entries, whether the budget flips, and the lead needed."""
        sources, specification = network.sources, self.margins[targets].specification
        inputs = self.field.inputs[sources.rows, None]
        label, lead = self.margins[targets].label, self.margins[targets].rounding
        count = int(min(budget.max() / self.threat.unit, MOST_ENTRIES))
        point, total, best, flipped = inputs, np.zeros(1), None, np.zeros(specification.shape[:2], bool)
        for leak in LEAKS:
            total = total + network.with_gradient(point, specification, leak)[1]
            ranking = self.threat.ranked(total, count + int(self.threat.norm), sources)
            kept = flipped[..., None]
            best = Ranking(
                *(np.where(kept, old, new) for old, new in zip(best or ranking, ranking, strict=True))
            )
            point = inputs + self.threat.pushed(self.threat.within(best, budget[:, None]), len(inputs))
            logits = network.logits(point)
            flipped = _flips(logits, label, lead)
        assert best
        if flipped.any():
            lead = lead + self.rounding.at(network, point, label)
        return best, _flips(logits, label, lead), lead

    def _shortest(
        self,
        network: TargetNetwork,
        targets: Targets,
        ranking: Ranking,
        flipped: np.ndarray,
        budget: PerTarget,
        lead: PerSpec,
    ) -> tuple[Ranking, PerSpec, np.ndarray]:
        """Bisect the budget along each ranking. Every budget that is kept has flipped in a forward pass."""
        inputs = self.field.inputs[network.sources.rows, None]

        def logits(budgets: PerSpec) -> np.ndarray:
            return network.logits(
                inputs + self.threat.pushed(self.threat.within(ranking, budgets), len(inputs))
            )

        low, high = np.zeros(flipped.shape), budget[:, None] * np.ones(flipped.shape)
        for _ in range(_BISECTIONS if self.threat.norm else int(budget.max()).bit_length() - 1):
            middle = (low + high) / 2
            flips = _flips(logits(middle), self.margins[targets].label, lead)
            low, high = np.where(flips, low, middle), np.where(flips, middle, high)
        shortest = self.threat.within(ranking, high)
        sizes = np.linalg.norm(shortest.moves, self.threat.norm, axis=2)
        return shortest, np.where(flipped, sizes, np.inf), logits(high).argmax(axis=2)

    def _as_move(
        self, network: TargetNetwork, rows: np.ndarray, features: np.ndarray, moves: np.ndarray
    ) -> Move:
        nodes, places = np.unique(
            self.field.sources[network.sources.rows[rows[moves != 0]]], return_inverse=True
        )
        values = np.zeros((len(nodes), self.features.shape[1]))
        values[places, features[moves != 0]] = moves[moves != 0]
        return Move(nodes, values)


def _flips(logits: np.ndarray, label: Targets, lead: PerSpec) -> Bool[np.ndarray, "targets specs"]:
    """Whether any other class is ahead by more than `lead`."""
    return logits.max(axis=2) > np.take_along_axis(logits, label[:, None, None], axis=2)[..., 0] + lead
