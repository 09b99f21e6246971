"""The largest radius that linear bounds prove for each of a chunk of nodes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Bool, Int

from uamp.arithmetic import ratio
from uamp.certificates.contest import Contest, PerRival
from uamp.certificates.copies import Copies, PerTarget, PerUnit
from uamp.certificates.intervals import HiddenUnits
from uamp.certificates.risk import Risk
from uamp.certificates.search import MOST_TRIES, Search
from uamp.certificates.substitution import LinearBound, substitute
from uamp.models.receptive import ReceptiveField
from uamp.models.steps import run


@dataclass(frozen=True, eq=False)
class _Attempt:
    """Some targets, and what their earlier tries showed about each hidden unit."""

    targets: Int[np.ndarray, " targets"]
    copies: Copies
    aim: dict[int, PerUnit]
    """The unit's mean change in the worst cases so far, where its lines should be tight."""
    blame: dict[int, PerUnit]
    """Its part in their gaps."""

    @classmethod
    def first(cls, hidden: HiddenUnits, targets: Int[np.ndarray, " targets"]) -> Self:
        copies = Copies.of(hidden.steps, targets)
        aim = {k: np.zeros((len(copies.levels[k].rows), z.shape[1])) for k, z in hidden.centres.items()}
        return cls(targets, copies, aim, {k: zeros.copy() for k, zeros in aim.items()})

    def learn(self, found: dict[int, tuple[PerUnit, PerUnit]], weight: float, growth: PerTarget) -> None:
        """Add a worst case. All fade if eps shrinks by more than half, or a wild try would linger."""
        for depth, (change, blame) in found.items():
            fade = self.copies.levels[depth].spread((2 * growth).clip(max=1))[:, None]
            self.aim[depth] = fade * (self.aim[depth] + weight * (change - self.aim[depth]))
            self.blame[depth] = fade * (self.blame[depth] + blame)

    def only(self, hidden: HiddenUnits, kept: Bool[np.ndarray, " targets"]) -> Self:
        if kept.all():
            return self
        aim, blame = (
            {k: part[self.copies.levels[k].spread(kept)] for k, part in parts.items()}
            for parts in (self.aim, self.blame)
        )
        return type(self)(self.targets[kept], Copies.of(hidden.steps, self.targets[kept]), aim, blame)


@dataclass(frozen=True, eq=False)
class Prover:
    field: ReceptiveField
    hidden: HiddenUnits
    contest: Contest
    risk: Risk

    def radii(self, targets: Int[np.ndarray, " targets"]) -> PerTarget:
        if not self.hidden.centres:
            return self._unlimited(_Attempt.first(self.hidden, targets))
        radii, plausible = np.zeros(len(targets)), self._steadfast[targets]
        if plausible.any():
            radii[plausible] = self._unlimited(_Attempt.first(self.hidden, targets[plausible]))
        finite = np.isfinite(radii)
        if finite.any():
            radii[finite] = self._search(targets[finite])
        return radii

    @cached_property
    def _steadfast(self) -> Bool[np.ndarray, " nodes"]:
        """The labels that survive a few large random moves. Only they are worth a try at an infinite eps."""
        field, threat, label = self.field, self.hidden.disturbance.threat, self.contest.label
        rng, size = np.random.default_rng(0), 10 * np.abs(field.inputs).max()
        survived = np.ones(len(label), bool)
        for _ in range(4):
            move = size * threat.allowed * rng.standard_normal((len(field.inputs), threat.coordinates))
            survived &= run(field.steps, field.inputs + threat.push(move)).argmax(axis=1) == label
        return survived

    def _unlimited(self, attempt: _Attempt) -> PerTarget:
        """From a bound that holds for every eps."""
        _, _, reach = self._try(attempt, np.full(len(attempt.targets), np.inf))
        return reach.min(axis=1).clip(min=0)

    def _search(self, targets: Int[np.ndarray, " targets"]) -> PerTarget:
        search, active = Search(len(targets)), np.arange(len(targets))
        attempt = _Attempt.first(self.hidden, targets)
        while True:
            tried = search.eps[active]
            bound, t, reach = self._try(attempt, tried)
            unfinished = search.record(active, reach.min(axis=1))
            if not unfinished.any():
                break
            nearest, following = reach.argmin(axis=1), search.eps[active]
            nearest_t = t[np.arange(len(t)), nearest]
            worst = self.hidden.disturbance.worst(bound, nearest, following, nearest_t)
            attempt.learn(bound.follow(worst, nearest), 1 / (search.tries + 1), ratio(following, tried, 1))
            attempt, active = attempt.only(self.hidden, unfinished), active[unfinished]
        if search.tries == MOST_TRIES:
            # Now that delta is shared by blame, the noise may leave room for an infinite radius after all.
            search.proved[active[np.isinf(self._unlimited(attempt))]] = np.inf
        return search.proved

    def _try(self, attempt: _Attempt, eps: PerTarget) -> tuple[LinearBound, PerRival, PerRival]:
        """A bound on each margin that holds up to eps, its t, and the eps that would use the margin up."""
        contest, levels, lines = self.contest[attempt.targets], attempt.copies.levels, {}
        if attempt.aim:
            each_t, largest_t = self.risk.hidden_t(levels, attempt.blame)
            for k, aim in attempt.aim.items():
                lines[k] = self.hidden.lines(k, levels[k], eps, largest_t, each_t[k], aim)
        bound = substitute(attempt.copies, contest.directions, lines)
        margin, fall = contest.margin - contest.rounding, self.hidden.disturbance.fall(bound)
        t = self.risk.margin_t(margin, fall) if lines else self.risk.equal_t(margin)
        return bound, t, fall.reach(margin, t)
