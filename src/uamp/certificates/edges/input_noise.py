"""What noise on the features costs a proof against changed edges."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Float

from uamp._util.gaussian import clipped_root
from uamp.certificates.edges.kernels import Values
from uamp.noise.distribution import NoiseDistribution
from uamp.noise.laws import Tail, gaussian_tail

BOX_SHARE = 0.5  # Of delta, for the chance that an input leaves its interval. The branches share the rest.


@dataclass(frozen=True, eq=False)
class InputNoise:
    proxy: NoiseDistribution
    """Its covariance is the variance proxy that goes with the tail."""
    tail: Tail
    delta: float

    @classmethod
    def of(cls, noise: NoiseDistribution, delta: float) -> Self:
        tail, proxy = noise.law.tail_bound() if noise.law else (gaussian_tail, noise.cov)
        cov = replace(noise, cov=proxy).weighted_cov()
        return cls(replace(noise, cov=cov, weight=None), tail, delta)

    def box(self) -> tuple[Float[np.ndarray, "rows width"], Float[np.ndarray, "rows width"]]:
        """The least and the greatest change of all the inputs at once. It includes no change."""
        std = np.broadcast_to(self.proxy.entry_std(), (self.proxy.num_nodes, self.proxy.cov.shape[1]))
        t, _ = self.tail(np.log(BOX_SHARE * self.delta / (2 * max(1, int(np.count_nonzero(std))))))
        mean = 0 if self.proxy.mean is None else self.proxy.mean
        return np.minimum(mean - t * std, 0), np.maximum(mean + t * std, 0)

    def fall(
        self, direction: Values, log_share: Float[np.ndarray, " branches"]
    ) -> Float[np.ndarray, " branches"]:
        """How far it lowers each branch's linear function, but for that share of the probability."""
        vectors = direction.swapaxes(0, 1)
        t, _ = self.tail(log_share + np.log((1 - BOX_SHARE) * self.delta))
        std = clipped_root((vectors * self.proxy.times_cov(vectors)).sum(axis=(1, 2)))
        drift = 0 if self.proxy.mean is None else (vectors * self.proxy.mean).sum(axis=(1, 2))
        return (t * std - drift).clip(min=0)
