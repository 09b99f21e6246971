"""How a proof spends delta. docs/methods/certificates.md derives the formulas.

Noise may carry a hidden unit out of its interval, where its lines no longer hold. What that costs a bound is
its excess, of which only the mean counts. So nothing is paid for the number of units.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from uamp._util.arithmetic import ratio
from uamp.certificates.linear.concretization import ConcreteBound
from uamp.noise.laws import Tail, gaussian_tail
from uamp.specification.claim import PerMargin

_RESERVE = 1e-3  # Of delta, spread evenly, so that no margin's t is infinite.
_REBALANCINGS = 3


class Cut(NamedTuple):
    """Noise passes `t + x` standard deviations with probability `share * delta * exp(-rate * x)` at most."""

    share: float
    t: float
    rate: float


@dataclass(frozen=True)
class FailureBudget:
    delta: float
    tail: Tail = gaussian_tail

    def cut(self, share: float) -> Cut:
        t, rate = self._tail(np.array(share))
        return Cut(share, float(t), float(rate))

    def radii(self, margin: PerMargin, bound: ConcreteBound) -> tuple[PerMargin, PerMargin]:
        """The eps that each margin survives, and its t. A class's share of delta follows its risk."""
        others = margin.shape[1]
        share = np.full(margin.shape, 1 / others)
        for _ in range(_REBALANCINGS if others > 1 and bound.std.any() else 0):
            t, rate, reach = self._reach(bound, share)
            eps = bound.radius(margin - reach, t).min(axis=1, keepdims=True).clip(min=0)
            reach = np.maximum(reach, margin - bound.at(eps, t))
            chance = share * special.exprel(-rate * ratio(reach, bound.std, otherwise=np.inf))
            chance += ratio(bound.excess, reach) + np.finfo(float).tiny
            share = (1 - _RESERVE) * chance / chance.sum(axis=1, keepdims=True) + _RESERVE / others
        t, _, reach = self._reach(bound, share)
        return bound.radius(margin - reach, t), t

    def equal_radii(self, margin: PerMargin, bound: ConcreteBound) -> tuple[PerMargin, PerMargin]:
        """The same for a model without hidden units. Equal shares give its radius the usual closed form."""
        t, _ = self._tail(np.full(margin.shape, 1 / margin.shape[1]))
        return bound.radius(margin, t), t

    def fall(self, bound: ConcreteBound, eps: float) -> tuple[PerMargin, PerMargin]:
        """How far a quantity falls at most, with the whole of delta for each, and its t."""
        t, _, reach = self._reach(bound, np.ones_like(bound.gap))
        return bound.at(eps, t) + reach, t

    def _reach(self, bound: ConcreteBound, share: PerMargin) -> tuple[PerMargin, PerMargin, PerMargin]:
        """Noise and excess together pass `t * std + reach` with at most that share of delta."""
        t, rate = self._tail(share)
        scale, mean = bound.std / rate, bound.excess / share
        relative = ratio(mean, scale)
        return t, rate, mean - scale * np.expm1(-relative - np.sqrt(2 * relative))

    def _tail(self, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.tail(np.log(share) + np.log(self.delta))
