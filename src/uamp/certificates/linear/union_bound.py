"""How the union bound spends delta: on both bounds of each hidden unit, and on the margins.

Shares may depend on the model, the noiseless features and earlier bounds. They never depend on a draw of the
noise, so any that add up to at most 1 are valid.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from uamp._util.arithmetic import ratio
from uamp.certificates.linear.concretization import ConcreteBound
from uamp.models.form.operations import Entrywise
from uamp.models.receptive.subgraphs import PerTarget, PerUnit, SubgraphRows
from uamp.noise.laws import Tail, gaussian_tail
from uamp.specification.margins import PerMargin

HIDDEN_SHARE = 1 / 3
BY_GAP = 0.8  # Of the hidden units' share, so much follows their gaps. The rest is spread evenly.
_RESERVE = 1e-3  # Of the margins' share, spread evenly, so that no margin's t is infinite.
_REBALANCINGS = 3


@dataclass(frozen=True)
class UnionBound:
    delta: float
    tail: Tail = gaussian_tail

    def hidden_t(
        self, rows: Mapping[Entrywise, SubgraphRows], gap_shares: Mapping[Entrywise, PerUnit]
    ) -> tuple[dict[Entrywise, PerUnit], PerTarget]:
        """The t of each hidden unit in each target's receptive field, and the largest that a target can have.

        A unit's share of delta grows with its share of the gap, because a narrow interval helps only there.
        """
        units = np.sum([rows[op].sizes * part.shape[1] for op, part in gap_shares.items()], axis=0)
        total = np.sum([rows[op].total(part) for op, part in gap_shares.items()], axis=0)
        even = (1 - BY_GAP) / units
        largest, each = self._t(HIDDEN_SHARE / 2 * even), {}
        for op, part in gap_shares.items():
            row, unit = np.nonzero(part)
            target = rows[op].spread(np.arange(len(units)))[row]
            share = even[target] + BY_GAP * part[row, unit] / total[target]
            each[op] = rows[op].spread(largest)[:, None] * np.ones_like(part)
            each[op][row, unit] = self._t(HIDDEN_SHARE / 2 * share)
        return each, largest

    def margin_t(self, margin: PerMargin, bound: ConcreteBound) -> PerMargin:
        """The t of each margin. A class's share follows its chance to win, so most goes to the nearest."""
        others, left = margin.shape[1], 1 - HIDDEN_SHARE
        t = self._t(np.full(margin.shape, left / others))
        for _ in range(_REBALANCINGS):
            eps = bound.radius(margin, t).min(axis=1, keepdims=True).clip(min=0)
            lead = ratio(margin - bound.at(eps, 0.0), bound.std, otherwise=np.inf)
            chance = special.softmax(special.log_ndtr(-lead.clip(-50, 50)), axis=1)
            t = self._t(left * ((1 - _RESERVE) * chance + _RESERVE / others))
        return t

    def equal_t(self, margin: PerMargin) -> PerMargin:
        """The same for a model without hidden units. Equal shares give its radius the usual closed form."""
        return self._t(np.full(margin.shape, 1 / margin.shape[1]))

    def _t(self, share: np.ndarray) -> np.ndarray:
        """The tail beyond t is at most `share * delta`. No t is negative, so a claim covers zero noise."""
        return self.tail(np.log(share) + np.log(self.delta)).clip(min=0)
