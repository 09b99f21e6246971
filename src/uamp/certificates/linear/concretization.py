"""Concretization: turn a linear bound into a number, from what the attacker and the noise can do along it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from uamp._util.arithmetic import radius_of, ratio
from uamp._util.checks import check_no_overflow
from uamp._util.gaussian import clipped_root
from uamp.certificates.linear.back_substitution import LinearBound
from uamp.models.receptive.subgraphs import PerSpec, PerTarget, SpecVectors, SubgraphRows
from uamp.noise.field import NoiseField
from uamp.specification.threat_model import ThreatModel


class ConcreteBound(NamedTuple):
    """A quantity falls by at most `gap + t * std + eps * dual_norm`.

    That covers any perturbation of size up to eps, and any noise that stays within t standard deviations
    along the bound's direction.
    """

    gap: np.ndarray
    std: np.ndarray
    dual_norm: np.ndarray

    def at(self, eps: np.ndarray | float, t: np.ndarray | float) -> np.ndarray:
        # Even an infinite eps does nothing where the direction is zero.
        return self.gap + t * self.std + np.where(self.dual_norm > 0, eps, 0) * self.dual_norm

    def radius(self, margin: np.ndarray, t: np.ndarray) -> np.ndarray:
        """The eps that would use the margin up."""
        return radius_of(margin - self.at(0.0, t), self.dual_norm)


@dataclass(frozen=True, eq=False)
class Disturbance:
    """All that moves the input: the attacker and the noise."""

    threat: ThreatModel
    cov: Float[np.ndarray, "#sources width *width"]
    coupling: Float[np.ndarray, "sources sources"] | None

    @classmethod
    def of(cls, threat: ThreatModel, noise: NoiseField) -> Self:
        cov = noise.weighted_cov()
        if cov.ndim == 3:
            # A variance is then a sum with both signs, and this keeps rounding from making it too small.
            cov = cov * (1 + 1e-14 * np.eye(cov.shape[1]))
        return cls(threat, cov, noise.coupling)

    def concretize(self, bound: LinearBound) -> ConcreteBound:
        direction, sources = bound.direction, bound.subgraphs.sources
        dual_norm = self.threat.dual_norm(self.threat.pull(direction, sources), sources)
        std = self._std(direction, sources)
        check_no_overflow("the bounds", std + dual_norm)
        return ConcreteBound(bound.gap, std, dual_norm)

    def worst_input(
        self, bound: LinearBound, spec: Int[np.ndarray, " targets"], eps: PerTarget, t: PerTarget
    ) -> SpecVectors:
        """The change of the inputs at which the bound of one row of the specification is lowest."""
        sources = bound.subgraphs.sources
        direction = sources.pick(bound.direction, spec)
        move = self.threat.steepest(self.threat.pull(direction, sources), eps[:, None], sources)
        noise = self._times_cov(direction, sources)
        std = clipped_root(sources.dot(direction, noise))
        return -self.threat.push(move) - sources.scale(noise, ratio(t[:, None], std))

    def _std(self, direction: SpecVectors, sources: SubgraphRows) -> PerSpec:
        if self.cov.ndim == 2:
            return np.sqrt(sources.squares(direction, self.cov))
        return clipped_root(sources.dot(direction, self._times_cov(direction, sources)))

    def _times_cov(self, direction: SpecVectors, sources: SubgraphRows) -> SpecVectors:
        cov = sources.gather(self.cov)
        product = direction * cov[:, None] if cov.ndim == 2 else direction @ cov
        if self.coupling is not None:
            for start, end in pairwise(sources.starts):
                rows = sources.rows[start:end]
                coupled = self.coupling[np.ix_(rows, rows)] @ product[start:end].reshape(len(rows), -1)
                product[start:end] = coupled.reshape(len(rows), *product.shape[1:])
        return product
