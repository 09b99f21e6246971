"""The largest radius that linear bounds prove for each of a chunk of nodes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from jaxtyping import Bool

from uamp._util.arithmetic import ratio
from uamp.certificates.linear.back_substitution import LinearBound, back_substitute
from uamp.certificates.linear.concretization import ConcreteBound
from uamp.certificates.linear.intermediate_bounds import IntermediateBounds
from uamp.certificates.linear.radius_search import MOST_TRIES, CountSearch, RadiusSearch
from uamp.models.form.evaluation import evaluate
from uamp.models.form.operations import Entrywise, Operation
from uamp.models.receptive.field import ReceptiveField, Targets
from uamp.models.receptive.subgraphs import PerTarget, PerUnit, Subgraphs
from uamp.specification.claim import Claim

TRIES_AT_ONE_EPS = 3

Changes = dict[Operation, tuple[PerUnit, ...]]
"""Of the inputs of each of the subgraphs' operations that is not linear."""


@dataclass(eq=False)
class Attempt:
    """Some targets, and what their earlier tries showed about each hidden unit."""

    targets: Targets
    subgraphs: Subgraphs
    tangent_points: Changes
    """The unit's mean change in the worst cases so far, where its lines should be tight."""
    has_learnt: bool = False

    @classmethod
    def first(cls, hidden: IntermediateBounds, targets: Targets) -> Self:
        subgraphs, points = Subgraphs.of(hidden.form, targets), {}
        centres = {op: (z,) for op, z in hidden.centres.items()} | hidden.others.centres
        for op in subgraphs.form.nonlinear:
            pairs = zip(subgraphs.operands[op], centres[subgraphs.original[op]], strict=True)
            points[op] = tuple(np.zeros((len(own.rows), z.shape[1])) for own, z in pairs)
        return cls(targets, subgraphs, points)

    def learn(self, changes: Changes, weight: float, growth: PerTarget) -> None:
        """Add a worst case. If eps shrinks by more than half, all fade, to forget a wild try."""
        self.has_learnt = True
        fade = (2 * growth).clip(max=1)[:, None]
        for op, moved in changes.items():
            each = zip(self.subgraphs.operands[op], self.tangent_points[op], moved, strict=True)
            self.tangent_points[op] = tuple(
                own.spread(fade) * (point + weight * (change - point)) for own, point, change in each
            )

    def only(self, hidden: IntermediateBounds, kept: Bool[np.ndarray, " targets"]) -> Self:
        if kept.all():
            return self
        fewer, points = Subgraphs.of(hidden.form, self.targets[kept]), {}
        for new, (op, parts) in zip(fewer.form.nonlinear, self.tangent_points.items(), strict=True):
            pairs = zip(self.subgraphs.operands[op], parts, strict=True)
            points[new] = tuple(part[own.spread(kept)] for own, part in pairs)
        return type(self)(self.targets[kept], fewer, points, self.has_learnt)


@dataclass(frozen=True, eq=False)
class Verifier:
    field: ReceptiveField
    hidden: IntermediateBounds
    margins: Claim

    def radii(self, targets: Targets, enough: PerTarget | None = None) -> PerTarget:
        """A target gets no search if it survives a radius that is `enough`."""
        if enough is not None:
            radii = self._at(targets, enough)
            if (short := radii < enough).any():
                radii[short] = np.maximum(radii[short], self.radii(targets[short]))
            return radii
        if not self.hidden.disturbance.threat.is_proportional:
            return self._search(targets)
        if self.hidden.form.is_linear:
            return self._for_any_eps(Attempt.first(self.hidden, targets))
        radii, plausible = np.zeros(len(targets)), self._survives_large_moves[targets]
        if plausible.any():
            radii[plausible] = self._for_any_eps(Attempt.first(self.hidden, targets[plausible]))
        finite = np.isfinite(radii)
        if finite.any():
            radii[finite] = self._search(targets[finite])
        return radii

    def falls(self, targets: Targets, eps: float, tries: int) -> PerTarget:
        """How far a claim's one margin can fall under moves up to eps. Each try tunes the lines further."""
        attempt, size = Attempt.first(self.hidden, targets), np.full(len(targets), eps)
        least = np.full(len(targets), np.inf)
        for done in range(1, 1 + (1 if self.hidden.form.is_linear else tries)):
            concrete, worst_case = self._bound(attempt, size)
            fall, t = self.hidden.budget.fall(concrete, eps)
            least = np.minimum(least, fall[:, 0])
            if done < tries:
                changes = worst_case(size, np.zeros(len(targets), int), t[:, 0])
                attempt.learn(changes, 1 / (done + 1), np.ones(len(targets)))
        return least

    @cached_property
    def _survives_large_moves(self) -> Bool[np.ndarray, " nodes"]:
        """Only the claims that survive a few large random moves are worth a try at an infinite eps."""
        field, threat = self.field, self.hidden.disturbance.threat
        rng, size = np.random.default_rng(0), 10 * np.abs(field.inputs).max()
        allowed, survived = threat.allowed, np.ones(len(field.nodes), bool)
        for _ in range(4):
            move = size * allowed * rng.standard_normal((len(field.inputs), allowed.shape[1]))
            change = move if threat.weight is None else move @ threat.weight
            outputs = evaluate(field.form, field.inputs + change)
            survived &= (self.margins.at(outputs[:, None]) >= 0).all(axis=(1, 2))
            if not survived.any():
                break
        return survived

    def _at(self, targets: Targets, eps: PerTarget) -> PerTarget:
        """Each eps that is proved, and otherwise 0."""
        attempt, proved = Attempt.first(self.hidden, targets), np.zeros(len(targets), bool)
        for done in range(1, 1 + TRIES_AT_ONE_EPS):
            radius, worst_case = self._try(attempt, eps)
            proved |= radius >= eps
            if proved.all() or np.isinf(eps).any():
                break
            attempt.learn(worst_case(eps), 1 / (done + 1), np.ones(len(targets)))
        return np.where(proved, eps, 0)

    def _for_any_eps(self, attempt: Attempt) -> PerTarget:
        return self._try(attempt, np.full(len(attempt.targets), np.inf))[0].clip(min=0)

    @property
    def _counts(self) -> bool:
        return self.hidden.disturbance.threat.norm == 0

    def _new_search(self, targets: int) -> RadiusSearch | CountSearch:
        return CountSearch(targets) if self._counts else RadiusSearch(targets)

    def _search(self, targets: Targets) -> PerTarget:
        return self._tries(self._new_search(len(targets)), Attempt.first(self.hidden, targets))

    def _tries(self, search: RadiusSearch | CountSearch, attempt: Attempt) -> PerTarget:
        active = np.arange(len(attempt.targets))
        while True:
            tried = search.eps[active]
            radius, worst_case = self._try(attempt, tried)
            unfinished = search.record(active, radius)
            if not unfinished.any():
                break
            following = search.eps[active]
            attempt.learn(worst_case(following), 1 / (search.tries + 1), ratio(following, tried, 1))
            del worst_case  # It holds all the lines.
            attempt, active = attempt.only(self.hidden, unfinished), active[unfinished]
        if search.tries == MOST_TRIES:
            # The lines are better by now, so there may be room for an infinite radius after all.
            search.proved[active[np.isinf(self._for_any_eps(attempt))]] = np.inf
        return search.proved

    def _try(self, attempt: Attempt, eps: PerTarget) -> tuple[PerTarget, Callable[[PerTarget], Changes]]:
        """The eps that would use up a margin, by bounds that hold up to `eps`, and the worst case."""
        hidden, margins = self.hidden, self.margins[attempt.targets]
        concrete, worst_case = self._bound(attempt, eps)
        spend = hidden.budget.radii if attempt.tangent_points else hidden.budget.equal_radii
        radii, t = spend(margins.values - margins.rounding, concrete)
        nearest = radii.argmin(axis=1)
        return radii.min(axis=1), partial(worst_case, nearest=nearest, t=t[np.arange(len(t)), nearest])

    def _bound(self, attempt: Attempt, eps: PerTarget) -> tuple[ConcreteBound, Callable[..., Changes]]:
        """Of the margins. The function gives the worst case of a size, for one margin and its t."""
        specification = self.margins[attempt.targets].specification
        bound = back_substitute(attempt.subgraphs, specification, *self._lines(attempt, eps))
        return self.hidden.disturbance.concretize(bound, eps), partial(self._worst_case, bound)

    def _lines(self, attempt: Attempt, eps: PerTarget) -> tuple[dict[Any, Any], dict[Any, Any]]:
        """The relaxations, and how far noise takes the activations across them."""
        hidden, subgraphs = self.hidden, attempt.subgraphs
        relaxations: dict[Operation, Any] = {}
        violations = {}
        for op, points in attempt.tangent_points.items():
            if isinstance(op, Entrywise):
                relaxations[op], violations[op] = hidden.lines(op, subgraphs.units[op], eps, *points)
            else:
                relaxations[op] = hidden.others.planes(
                    op, subgraphs, eps, points if attempt.has_learnt else None
                )
        return relaxations, violations

    def _worst_case(self, bound: LinearBound, size: PerTarget, nearest: np.ndarray, t: PerTarget) -> Changes:
        return bound.worst_cases(self.hidden.disturbance.worst_input(bound, nearest, size, t), nearest)
