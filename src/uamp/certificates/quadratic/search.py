"""Which eps to build one node's programs for, and how far to solve each. Only `checked_radius` is trusted."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from uamp.certificates.linear.intermediate_bounds import IntermediateBounds
from uamp.certificates.quadratic.checked_bound import Candidate, checked_radius
from uamp.certificates.quadratic.interior_point import best_dual
from uamp.certificates.quadratic.unstable_units import UnstableUnits
from uamp.errors import TooLarge
from uamp.models.receptive.field import ReceptiveField
from uamp.specification.claim import Claim

FAR_SHARE = 0.01  # A class is settled once it needs only so much of delta.
TOLERANCE = 0.06  # The search ends when the radius is within so much of an eps that failed.
ROUNDS = 4


def searched_radius(
    field: ReceptiveField,
    hidden: IntermediateBounds,
    margins: Claim,
    proved: float,
    eps: float,
    max_units: int,
) -> float:
    """Wider intervals give a smaller radius, and the search looks for the eps at which the two meet.

    It starts at the attack's radius, where one round often gives the whole answer.
    """
    failed, rounds = eps, _Rounds(margins)
    for _ in range(ROUNDS):
        units, radius = UnstableUnits.at(field, hidden, eps), 0.0
        if len(units) <= max_units:
            with suppress(TooLarge, np.linalg.LinAlgError):
                radius = rounds.radius(units, proved)
        proved, failed = max(proved, radius), (eps if radius < 0.99 * eps else failed)
        if failed - proved < TOLERANCE * proved:
            break
        eps = (proved + failed) / 2
    return proved


@dataclass
class _Rounds:
    """It keeps each class's last solution, which also serves a smaller eps."""

    margins: Claim
    candidates: dict[int, Candidate] = field(default_factory=dict)
    settled: dict[int, float] = field(default_factory=dict)
    """The squared radius up to which a class needs no new solution."""

    def radius(self, units: UnstableUnits, to_beat: float) -> float:
        budget, eps, programs = units.hidden.budget, units.eps, units.programs(self.margins)
        t, nearest = budget.cut(0.4).t + 0.01, 1.0
        for other in sorted(
            range(len(programs)), key=lambda k: (self.settled.get(k, np.inf), -programs[k].attack[-1, -1])
        ):
            if self.settled.get(other, -np.inf) >= nearest * eps**2:
                continue
            program = programs[other]
            # At this price, the worst noise for a linear model would be t standard deviations.
            price = float(np.sqrt(program.noise.trace() / (program.attack.trace() or 1)) / t)
            spare = price * (t**2 - 2 * np.log(FAR_SHARE))
            dual = best_dual(program, price, enough=nearest + spare)
            self.candidates[other] = Candidate(program, dual.multipliers, eps)
            self.settled[other] = min(dual.value - spare, 1) * eps**2
            nearest = min(nearest, dual.value - price * t**2)
            if nearest * eps**2 < to_beat**2:
                return 0.0
        return checked_radius(
            [*self.candidates.values()], budget.delta, gaussian=units.field.noise.law is None
        )
