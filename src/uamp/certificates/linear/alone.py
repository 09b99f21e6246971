"""The proof of one node with a large receptive field, where each margin's backward pass is costly."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from uamp.certificates.linear.back_substitution import back_substitute
from uamp.certificates.linear.concretization import ConcreteBound
from uamp.certificates.linear.radius_search import SECANT_TRIES
from uamp.certificates.linear.verifier import Attempt, Changes, Verifier
from uamp.models.receptive.field import Targets
from uamp.models.receptive.subgraphs import PerTarget

NEAREST = 3  # Margins, for the guess.
CLOSE = 0.97  # So much of the guess is enough.


class Kept(NamedTuple):
    """Bounds of all margins that hold up to `eps`. Each try builds only the `renewed` ones again."""

    bounds: Float[np.ndarray, "parts 1 conditions"]
    eps: float
    renewed: Int[np.ndarray, " chosen"]


@dataclass(frozen=True, eq=False)
class LoneVerifier(Verifier):
    at_once: int
    """So many margins are bounded together."""
    kept: Kept | None = None

    def _search(self, targets: Targets) -> PerTarget:
        """It guesses from the nearest margins, and bounds all there. Below that, most need no new bound."""
        values = self.margins.values - self.margins.rounding
        if self.hidden.form.is_linear or values.size <= 2 * NEAREST:
            return super()._search(targets)
        attempt, search = Attempt.first(self.hidden, targets), self._new_search(1)
        # As if the other margins could not move, so it proves nothing.
        still = Kept(
            np.zeros((len(ConcreteBound._fields), *values.shape)), np.inf, values[0].argsort()[:NEAREST]
        )
        guess = replace(self, kept=still)._tries(self._new_search(1), attempt)
        if not 0 < guess < np.inf:
            return self._tries(search, attempt) if guess else guess
        bounds, _ = self._bound(attempt, guess)
        radius = self.hidden.budget.radii(values, bounds)[0].min(axis=1).clip(0, guess)
        search.proved = np.floor(radius) if self._counts else radius
        if search.proved >= CLOSE * guess:
            return search.proved
        search.failed, search.eps = guess + self._counts, guess.copy()
        if not self._counts:
            search.tries, search.eps = SECANT_TRIES, (search.proved + guess) / 2
        (alone,), _ = self.hidden.budget.equal_radii(values, bounds)
        renewed = alone.argsort()[: max(NEAREST, np.sum(alone < guess))]
        return replace(self, kept=Kept(np.array(bounds), guess.item(), renewed))._tries(search, attempt)

    def _try(self, attempt: Attempt, eps: PerTarget) -> tuple[PerTarget, Callable[[PerTarget], Changes]]:
        radius, worst_case = super()._try(attempt, eps)
        return radius.clip(max=self.kept.eps if self.kept else np.inf), worst_case

    def _bound(self, attempt: Attempt, eps: PerTarget) -> tuple[ConcreteBound, Callable[..., Changes]]:
        (rows,), (relaxations, violations) = self.margins.specification, self._lines(attempt, eps)
        bounds = (
            self.kept.bounds.copy() if self.kept else np.empty((len(ConcreteBound._fields), 1, len(rows)))
        )
        chosen = self.kept.renewed if self.kept else np.arange(len(rows))
        bounder = self.hidden.bounder(attempt.subgraphs, eps, relaxations, violations)
        for some in np.split(chosen, range(self.at_once, len(chosen), self.at_once)):
            bounds[:, :, some] = bounder(rows[some])

        def worst_case(size: PerTarget, nearest: np.ndarray, t: PerTarget) -> Changes:
            bound = back_substitute(attempt.subgraphs, rows[None, nearest], relaxations, {})
            return self._worst_case(bound, size, 0 * nearest, t)

        return ConcreteBound(*bounds), worst_case
