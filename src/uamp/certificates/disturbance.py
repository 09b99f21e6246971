"""What the attacker and the noise can do along the direction of a linear bound."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from uamp.arithmetic import ratio
from uamp.certificates.copies import Level, PerLane, PerTarget, Stack
from uamp.certificates.substitution import Fall, LinearBound
from uamp.certificates.threat import Threat
from uamp.checks import check_no_overflow
from uamp.gaussian import clipped_root
from uamp.noise_field import NoiseField


@dataclass(frozen=True, eq=False)
class Disturbance:
    threat: Threat
    cov: Float[np.ndarray, "#sources width *width"]
    coupling: Float[np.ndarray, "sources sources"] | None

    @classmethod
    def of(cls, threat: Threat, noise: NoiseField) -> Self:
        cov = noise.weighted_cov()
        if cov.ndim == 3:
            # A variance is then a sum with both signs, and this keeps rounding from making it too small.
            cov = cov * (1 + 1e-14 * np.eye(cov.shape[1]))
        return cls(threat, cov, noise.coupling)

    def fall(self, bound: LinearBound) -> Fall:
        direction, sources = bound.direction, bound.copies.sources
        gain = self.threat.gain(self.threat.pull(direction, sources), sources)
        std = self._std(direction, sources)
        check_no_overflow("the bounds", std + gain)
        return Fall(bound.gap, std, gain)

    def worst(
        self, bound: LinearBound, lane: Int[np.ndarray, " targets"], eps: PerTarget, t: PerTarget
    ) -> Stack:
        """The change of the inputs at which one lane's bound has fallen the most."""
        sources = bound.copies.sources
        direction = sources.pick(bound.direction, lane)
        move = self.threat.steepest(self.threat.pull(direction, sources), eps[:, None], sources)
        noise = self._times_cov(direction, sources)
        std = clipped_root(sources.dot(direction, noise))
        return -self.threat.push(move) - sources.scale(noise, ratio(t[:, None], std))

    def _std(self, direction: Stack, sources: Level) -> PerLane:
        if self.cov.ndim == 2:
            return np.sqrt(sources.squares(direction, self.cov))
        return clipped_root(sources.dot(direction, self._times_cov(direction, sources)))

    def _times_cov(self, direction: Stack, sources: Level) -> Stack:
        cov = sources.gather(self.cov)
        product = direction * cov[:, None] if cov.ndim == 2 else direction @ cov
        if self.coupling is not None:
            for start, end in pairwise(sources.starts):
                rows = sources.rows[start:end]
                coupled = self.coupling[np.ix_(rows, rows)] @ product[start:end].reshape(len(rows), -1)
                product[start:end] = coupled.reshape(len(rows), *product.shape[1:])
        return product
