"""Concretization: turn a linear bound into a number, from what the attacker and the noise can do along it."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from uamp._util.arithmetic import radius_of, ratio
from uamp._util.checks import check_no_overflow
from uamp._util.gaussian import clipped_root
from uamp.certificates.linear.back_substitution import LinearBound
from uamp.models.receptive.subgraphs import PerSpec, PerTarget, SpecVectors, SubgraphRows
from uamp.noise.distribution import NoiseDistribution
from uamp.noise.laws import Tail, gaussian_tail
from uamp.specification.sparse_threat import Threat
from uamp.specification.threat_model import ThreatModel


class ConcreteBound(NamedTuple):
    """A quantity falls by at most `gap + eps * dual_norm + std * Y + R`, under any perturbation up to eps.

    Y is the noise along the bound's direction, in standard deviations. R is the excess: what the hidden units
    add by leaving their intervals. It is never negative.
    """

    gap: np.ndarray
    std: np.ndarray
    dual_norm: np.ndarray
    excess: np.ndarray
    excess_rms: np.ndarray
    """Bounds on the mean of R over delta, and on the root of its mean square over delta."""

    def at(self, eps: np.ndarray | float, t: np.ndarray | float) -> np.ndarray:
        # Even an infinite eps does nothing where the direction is zero.
        return self.gap + t * self.std + np.where(self.dual_norm > 0, eps, 0) * self.dual_norm

    def radius(self, margin: np.ndarray, t: np.ndarray) -> np.ndarray:
        """The eps that would use the margin up."""
        return radius_of(margin - self.at(0.0, t), self.dual_norm)


@dataclass(frozen=True, eq=False)
class Disturbance:
    """All that moves the input: the attacker and the noise."""

    threat: Threat
    cov: Float[np.ndarray, "#sources width *width"]
    """Or a variance proxy, for noise that is not Gaussian."""
    coupling: Float[np.ndarray, "sources sources"] | None
    mean: Float[np.ndarray, "sources width"] | None
    tail: Tail

    @classmethod
    def of(cls, threat: Threat, noise: NoiseDistribution) -> Self:
        tail, proxy = noise.law.tail_bound() if noise.law else (gaussian_tail, noise.cov)
        basis = threat.basis if isinstance(threat, ThreatModel) else None
        if (
            basis is not None
            and basis is noise.weight
            and proxy.ndim == 2
            and not np.ptp(proxy, axis=1).any()
        ):
            cov = proxy[:, : basis.shape[1]]  # Isotropic noise looks the same in any orthonormal basis.
        else:
            cov = replace(noise, cov=proxy).weighted_cov()
        if cov.ndim == 3:
            # A variance is then a sum with both signs, and this keeps rounding from making it too small.
            cov = cov * (1 + 1e-14 * np.eye(cov.shape[1]))
        return cls(threat, cov, noise.coupling, noise.mean, tail)

    @cached_property
    def is_symmetric(self) -> bool:
        """It can lower any linear function of the input by as much as it can raise it."""
        room = self.threat.room
        return self.mean is None and (room is None or np.array_equal(room.down, room.up))

    @cached_property
    def is_random(self) -> bool:
        return bool(self.cov.any())

    @cached_property
    def row_weights(self) -> Float[np.ndarray, "#sources attack+noise"] | None:
        """If only the length of each row of a direction matters: the weights of their squares."""
        threat = self.threat
        if (
            not isinstance(threat, ThreatModel)
            or threat.norm != 2
            or threat.room
            or threat.weight is not None
        ):
            return None
        if self.cov.ndim == 3 or self.mean is not None or self.coupling is not None:
            return None
        if np.ptp(self.cov, axis=1).any() or (threat.allowed != threat.allowed[:, :1]).any():
            return None
        return np.column_stack(np.broadcast_arrays(threat.allowed[:, 0], self.cov[:, 0]))

    def concretize(self, bound: LinearBound, eps: PerTarget) -> ConcreteBound:
        """It holds for every eps, and is tightest at this one."""
        direction, sources = bound.direction, bound.subgraphs.sources
        (offset, slope), std = self.threat.support(direction, eps, sources), self._std(direction, sources)
        if self.mean is not None:
            # A mean that helps is not counted, so that the bound also covers the noiseless input.
            mean = np.broadcast_to(self.mean[sources.rows, None], direction.shape)
            offset = offset - sources.dot(direction, mean.copy()).clip(max=0)
        check_no_overflow("the bounds", std + slope + offset)
        return ConcreteBound(bound.gap + offset, std, slope, *bound.excess)

    def worst_input(
        self, bound: LinearBound, spec: Int[np.ndarray, " targets"], eps: PerTarget, t: PerTarget
    ) -> SpecVectors:
        """The change of the inputs at which the bound of one row of the specification is lowest."""
        sources = bound.subgraphs.sources
        direction = sources.pick(bound.direction, spec)
        noise = self.times_cov(direction, sources)
        std = clipped_root(sources.dot(direction, noise))
        return self.threat.worst_change(direction, eps, sources) - sources.scale(
            noise, ratio(t[:, None], std)
        )

    def _std(self, direction: SpecVectors, sources: SubgraphRows) -> PerSpec:
        if not self.is_random:
            return np.zeros((len(sources.sizes), direction.shape[1]))
        if self.cov.ndim == 2 and self.coupling is None:
            return np.sqrt(sources.squares(direction, self.cov))
        return clipped_root(sources.dot(direction, self.times_cov(direction, sources)))

    def times_cov(self, direction: SpecVectors, sources: SubgraphRows) -> SpecVectors:
        cov = sources.gather(self.cov)
        product = direction * cov[:, None] if cov.ndim == 2 else direction @ cov
        if self.coupling is not None:
            for start, end in pairwise(sources.starts):
                rows = sources.rows[start:end]
                coupled = self.coupling[np.ix_(rows, rows)] @ product[start:end].reshape(len(rows), -1)
                product[start:end] = coupled.reshape(len(rows), *product.shape[1:])
        return product
