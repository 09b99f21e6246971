"""The largest radius that linear bounds prove for each of a chunk of nodes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Bool

from uamp._util.arithmetic import ratio
from uamp.certificates.linear.back_substitution import LinearBound, back_substitute
from uamp.certificates.linear.intermediate_bounds import IntermediateBounds
from uamp.certificates.linear.radius_search import MOST_TRIES, CountSearch, RadiusSearch
from uamp.models.form.evaluation import evaluate
from uamp.models.form.operations import Entrywise
from uamp.models.receptive.field import ReceptiveField, Targets
from uamp.models.receptive.subgraphs import PerTarget, PerUnit, Subgraphs
from uamp.specification.claim import Claim, PerMargin
from uamp.specification.sparse_threat import SparseThreat


@dataclass(frozen=True, eq=False)
class _Attempt:
    """Some targets, and what their earlier tries showed about each hidden unit."""

    targets: Targets
    subgraphs: Subgraphs
    tangent_points: dict[Entrywise, PerUnit]
    """The unit's mean change in the worst cases so far, where its lines should be tight."""

    @classmethod
    def first(cls, hidden: IntermediateBounds, targets: Targets) -> Self:
        subgraphs = Subgraphs.of(hidden.form, targets)
        points = {
            op: np.zeros((len(subgraphs.units[op].rows), z.shape[1])) for op, z in hidden.centres.items()
        }
        return cls(targets, subgraphs, points)

    def learn(self, changes: dict[Entrywise, PerUnit], weight: float, growth: PerTarget) -> None:
        """Add a worst case. If eps shrinks by more than half, all fade, to forget a wild try."""
        for op, change in changes.items():
            fade, point = self.subgraphs.units[op].spread((2 * growth).clip(max=1)), self.tangent_points[op]
            self.tangent_points[op] = fade[:, None] * (point + weight * (change - point))

    def only(self, hidden: IntermediateBounds, kept: Bool[np.ndarray, " targets"]) -> Self:
        if kept.all():
            return self
        points = {op: part[self.subgraphs.units[op].spread(kept)] for op, part in self.tangent_points.items()}
        return type(self)(self.targets[kept], Subgraphs.of(hidden.form, self.targets[kept]), points)


@dataclass(frozen=True, eq=False)
class Verifier:
    field: ReceptiveField
    hidden: IntermediateBounds
    margins: Claim

    def radii(self, targets: Targets) -> PerTarget:
        if not self.hidden.disturbance.threat.is_proportional:
            return self._search(targets)
        if not self.hidden.centres:
            return self._for_any_eps(_Attempt.first(self.hidden, targets))
        radii, plausible = np.zeros(len(targets)), self._survives_large_moves[targets]
        if plausible.any():
            radii[plausible] = self._for_any_eps(_Attempt.first(self.hidden, targets[plausible]))
        finite = np.isfinite(radii)
        if finite.any():
            radii[finite] = self._search(targets[finite])
        return radii

    @cached_property
    def _survives_large_moves(self) -> Bool[np.ndarray, " nodes"]:
        """Only the claims that survive a few large random moves are worth a try at an infinite eps."""
        field, threat = self.field, self.hidden.disturbance.threat
        rng, size = np.random.default_rng(0), 10 * np.abs(field.inputs).max()
        allowed = threat.room.up > 0 if isinstance(threat, SparseThreat) else threat.allowed
        survived = np.ones(len(field.nodes), bool)
        for _ in range(4):
            move = size * allowed * rng.standard_normal((len(field.inputs), allowed.shape[1]))
            change = move if threat.weight is None else move @ threat.weight
            outputs = evaluate(field.form, field.inputs + change)
            survived &= (self.margins.at(outputs[:, None]) >= 0).all(axis=(1, 2))
        return survived

    def _for_any_eps(self, attempt: _Attempt) -> PerTarget:
        _, _, radii = self._try(attempt, np.full(len(attempt.targets), np.inf))
        return radii.min(axis=1).clip(min=0)

    def _search(self, targets: Targets) -> PerTarget:
        counted = self.hidden.disturbance.threat.norm == 0
        search, active = (CountSearch if counted else RadiusSearch)(len(targets)), np.arange(len(targets))
        attempt = _Attempt.first(self.hidden, targets)
        while True:
            tried = search.eps[active]
            bound, t, radii = self._try(attempt, tried)
            unfinished = search.record(active, radii.min(axis=1))
            if not unfinished.any():
                break
            nearest, following = radii.argmin(axis=1), search.eps[active]
            worst = self.hidden.disturbance.worst_input(
                bound, nearest, following, t[np.arange(len(t)), nearest]
            )
            attempt.learn(
                bound.worst_cases(worst, nearest), 1 / (search.tries + 1), ratio(following, tried, 1)
            )
            attempt, active = attempt.only(self.hidden, unfinished), active[unfinished]
        if search.tries == MOST_TRIES:
            # The lines are better by now, so there may be room for an infinite radius after all.
            search.proved[active[np.isinf(self._for_any_eps(attempt))]] = np.inf
        return search.proved

    def _try(self, attempt: _Attempt, eps: PerTarget) -> tuple[LinearBound, PerMargin, PerMargin]:
        """A bound on each margin that holds up to eps, its t, and the eps that would use the margin up."""
        margins, disturbance, budget = (
            self.margins[attempt.targets],
            self.hidden.disturbance,
            self.hidden.budget,
        )
        relaxations, violations = {}, {}
        for op, points in attempt.tangent_points.items():
            intervals = self.hidden.intervals(op, attempt.subgraphs.units[op], eps)
            relaxations[op] = intervals.relaxation(points)
            if disturbance.is_random:
                violations[op] = intervals.violation(relaxations[op])
        bound = back_substitute(attempt.subgraphs, margins.specification, relaxations, violations)
        spend = budget.radii if relaxations else budget.equal_radii
        radii, t = spend(margins.values - margins.rounding, disturbance.concretize(bound, eps))
        return bound, t, radii
