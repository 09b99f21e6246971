"""The proof of one node with a large receptive field, where each margin's backward pass is costly."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from jaxtyping import Int

from uamp.certificates.linear.back_substitution import back_substitute
from uamp.certificates.linear.concretization import ConcreteBound
from uamp.certificates.linear.radius_search import SECANT_TRIES
from uamp.certificates.linear.verifier import Attempt, Changes, Verifier
from uamp.models.receptive.field import Targets
from uamp.models.receptive.subgraphs import PerTarget

NEAREST, SHARES_OF_GUESS = 3, (1, 0.97, 0.94)


@dataclass(frozen=True, eq=False)
class LoneVerifier(Verifier):
    at_once: int
    """So many margins are bounded together."""
    conditions: Int[np.ndarray, " chosen"] | None = None
    """If given, the other margins count as fixed, so a radius is only a guess."""

    def _search(self, targets: Targets) -> PerTarget:
        """It searches with the nearest margins, and then tries all of them there."""
        (values,) = self.margins.values
        if self.hidden.form.is_linear or len(values) <= 2 * NEAREST:
            return super()._search(targets)
        attempt, search = Attempt.first(self.hidden, targets), self._new_search(1)
        guess = replace(self, conditions=values.argsort()[:NEAREST])._tries(self._new_search(1), attempt)
        rounded = np.floor if self._counts else np.asarray
        for eps, following in pairwise(rounded(share * guess) for share in SHARES_OF_GUESS):
            if search.proved < eps:
                radius = rounded(np.minimum(eps, self._try(attempt, eps)[0]))
                search.proved = np.maximum(search.proved, radius)
            if search.proved >= following:
                return search.proved
        # Under noise the far margins use up delta together, so each try below needs new bounds on all.
        if not self._counts and np.isfinite(guess):
            search.tries, search.failed, search.eps = SECANT_TRIES, eps, (search.proved + eps) / 2
        return self._tries(search, attempt)

    def _bound(self, attempt: Attempt, eps: PerTarget) -> tuple[ConcreteBound, Callable[..., Changes]]:
        (rows,), (relaxations, violations) = self.margins.specification, self._lines(attempt, eps)
        bounds = np.zeros((len(ConcreteBound._fields), 1, len(rows)))
        chosen = np.arange(len(rows)) if self.conditions is None else self.conditions
        bounder = self.hidden.bounder(attempt.subgraphs, eps, relaxations, violations)
        for some in np.split(chosen, range(self.at_once, len(chosen), self.at_once)):
            bounds[:, :, some] = bounder(rows[some])

        def worst_case(size: PerTarget, nearest: np.ndarray, t: PerTarget) -> Changes:
            bound = back_substitute(attempt.subgraphs, rows[None, nearest], relaxations, {})
            return self._worst_case(bound, size, 0 * nearest, t)

        return ConcreteBound(*bounds), worst_case
