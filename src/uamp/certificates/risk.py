"""How the union bound spends delta: on both bounds of each hidden unit, and on the margins.

Shares may depend on the model, the noiseless features and earlier bounds. They never depend on a draw of the
noise, so any that add up to at most 1 are valid.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from uamp.arithmetic import ratio
from uamp.certificates.contest import PerRival
from uamp.certificates.copies import Level, PerTarget, PerUnit
from uamp.certificates.substitution import Fall

HIDDEN_SHARE = 1 / 3
BY_BLAME = 0.8  # Of the hidden units' share. The rest is spread evenly over them.
_RESERVE = 1e-3  # Of the margins' share, spread evenly, so that no rival's t is infinite.
_REBALANCINGS = 3


@dataclass(frozen=True)
class Risk:
    delta: float

    def hidden_t(
        self, levels: Sequence[Level], blame: Mapping[int, PerUnit]
    ) -> tuple[dict[int, PerUnit], PerTarget]:
        """The t of each hidden unit in each target's receptive field, and the largest that a target can have.

        A unit's share grows with its `blame` for the gap, because a narrow interval helps only there.
        """
        units = np.sum([levels[depth].sizes * part.shape[1] for depth, part in blame.items()], axis=0)
        total = np.sum([levels[depth].total(part) for depth, part in blame.items()], axis=0)
        even = (1 - BY_BLAME) / units
        largest, each = self._t(HIDDEN_SHARE / 2 * even), {}
        for depth, part in blame.items():
            copy, unit = np.nonzero(part)
            target = levels[depth].spread(np.arange(len(units)))[copy]
            share = even[target] + BY_BLAME * part[copy, unit] / total[target]
            each[depth] = levels[depth].spread(largest)[:, None] * np.ones_like(part)
            each[depth][copy, unit] = self._t(HIDDEN_SHARE / 2 * share)
        return each, largest

    def margin_t(self, margin: PerRival, fall: Fall) -> PerRival:
        """Beside hidden units. A rival's share follows its chance to win, so most goes to the nearest."""
        rivals, left = margin.shape[1], 1 - HIDDEN_SHARE
        t = self._t(np.full(margin.shape, left / rivals))
        for _ in range(_REBALANCINGS):
            eps = fall.reach(margin, t).min(axis=1, keepdims=True).clip(min=0)
            lead = ratio(margin - fall.at(eps, 0.0), fall.std, otherwise=np.inf)
            chance = special.softmax(special.log_ndtr(-lead.clip(-50, 50)), axis=1)
            t = self._t(left * ((1 - _RESERVE) * chance + _RESERVE / rivals))
        return t

    def equal_t(self, margin: PerRival) -> PerRival:
        """Without hidden units. Equal shares make the radius of a linear model the usual closed form."""
        return self._t(np.full(margin.shape, 1 / margin.shape[1]))

    def _t(self, share: np.ndarray) -> np.ndarray:
        """`Phi(-t) <= share * delta`. No t is negative, so a claim also covers the noiseless input."""
        return (-special.ndtri_exp(np.log(share) + np.log(self.delta))).clip(min=0)
