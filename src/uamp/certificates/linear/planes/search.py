"""The search for a radius through planes.

Their gaps grow so fast with eps that one try says little about the next. So each eps is tuned from the start.
"""

from dataclasses import dataclass

import numpy as np

from uamp._util.arithmetic import ratio
from uamp.certificates.linear.radius_search import MOST_TRIES, first_guess
from uamp.certificates.linear.verifier import Attempt, Verifier
from uamp.models.receptive.field import Targets
from uamp.models.receptive.subgraphs import PerTarget

ROUNDS = 4  # At each eps. They share the costly bounds on the hidden units.
TOLERANCE = 0.02
LONGEST_STEP = 4.0  # In doublings of eps.


@dataclass(frozen=True, eq=False)
class PlanesVerifier(Verifier):
    def _search(self, targets: Targets) -> PerTarget:
        """The secant method, on the logarithms of eps and of the share of a margin that it uses."""
        count, rounded = len(targets), np.floor if self._counts else np.asarray
        start, _ = self._try(Attempt.first(self.hidden, targets), np.zeros(count))
        eps, active = np.maximum(first_guess(start / 2), self._counts), np.flatnonzero(start > 0)
        proved, failed, last = np.zeros(count), np.full(count, np.inf), np.zeros((2, count))
        for tries in range(MOST_TRIES):
            if not active.size:
                return proved
            tried = eps[active]
            radius, used = self._tuned(targets[active], tried)
            low = proved[active] = np.maximum(proved[active], rounded(radius.clip(0, tried)))
            high = failed[active] = np.where(radius < tried, tried, failed[active])
            logs = np.log2([tried, used.clip(1e-9, 1e9)])
            run, rise = logs - last[:, active]
            step = -logs[1] / (ratio(rise, run).clip(1, 4) if tries else 2)
            # A step stays well inside the bracket, because the hidden units' grid makes jumps.
            inside = np.log2(np.maximum(low, 2**-LONGEST_STEP * tried)), np.log2(np.minimum(high, 1e100))
            spare = np.minimum((inside[1] - inside[0]) / 4, np.where(tries < 3, TOLERANCE, np.inf))
            spare = np.where(np.isinf(high), TOLERANCE, spare)
            following = (logs[0] + step.clip(max=LONGEST_STEP)).clip(inside[0] + spare, inside[1] - spare)
            eps[active] = np.round(2**following).clip(low + 1, high - 1) if self._counts else 2**following
            last[:, active] = logs
            close = (high <= (1 + TOLERANCE) * low) | ((radius >= tried) & (used > 1 - TOLERANCE))
            active = active[high > low + 1 if self._counts else ~close]
        if active.size:
            proved[active[np.isinf(self._for_any_eps(Attempt.first(self.hidden, targets[active])))]] = np.inf
        return proved

    def _tuned(self, targets: Targets, eps: PerTarget) -> tuple[PerTarget, PerTarget]:
        """The radius, and the largest share of a margin that eps uses. Each margin keeps its best bound."""
        attempt, claim = Attempt.first(self.hidden, targets), self.margins[targets]
        margins = claim.values - claim.rounding
        radii, used = np.full(margins.shape, -np.inf), np.full(margins.shape, np.inf)
        for done in range(1, 1 + ROUNDS):
            concrete, worst_case = self._bound(attempt, eps)
            radii = np.maximum(radii, concrete.radius(margins, 0 * margins))
            used = np.minimum(used, ratio(concrete.at(eps[:, None], 0), margins))
            if done < ROUNDS:
                attempt.learn(worst_case(eps, used.argmax(axis=1), 0 * eps), 1 / done, np.ones(len(eps)))
        return radii.min(axis=1), used.max(axis=1)
