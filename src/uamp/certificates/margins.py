"""Theorem 1's formulas on given moments. Importing them does not load the covariance engine."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from uamp.arithmetic import radius_of
from uamp.certificates.contest import Contest
from uamp.moments.result import Moments


@dataclass(frozen=True, eq=False)
class Margins:
    """The lead of each node's label over each rival class, under noise."""

    nodes: Int[np.ndarray, " nodes"]
    label: Int[np.ndarray, " nodes"]
    mean: Float[np.ndarray, "nodes rivals"]
    variance: Float[np.ndarray, "nodes rivals"]
    tied: Bool[np.ndarray, " nodes"]
    """Without noise, the label shares the top logit with a rival."""
    negative_variance: Bool[np.ndarray, " nodes"]
    """A truncated method or the control variate gave some margin a negative variance."""
    steepness: Float[np.ndarray, "#nodes #rivals"]
    """The most that a margin changes for each unit of perturbation."""

    @classmethod
    def of(cls, moments: Moments, contest: Contest, steepness: Float[np.ndarray, "#nodes #rivals"]) -> Self:
        label, rival = contest.label, contest.rivals
        node, top = np.arange(len(label))[:, None], label[:, None]
        cov = moments.node_cov
        own = cov[node, top, top] + cov[node, rival, rival]
        variance = own - 2 * cov[node, top, rival]
        return cls(
            moments.nodes,
            label,
            mean=moments.mean[node, top] - moments.mean[node, rival],
            variance=variance.clip(min=0),
            tied=(contest.margin == 0).any(axis=1),
            # A variance of zero may come out just below it by rounding.
            negative_variance=(variance < -1e-12 * np.abs(own)).any(axis=1),
            steepness=steepness,
        )

    def radius(self, delta: float) -> Float[np.ndarray, " nodes"]:
        """Eq. 14. The rivals share delta equally."""
        share = delta / self.mean.shape[1]
        slack = self.mean - np.sqrt(self.variance * (1 - share) / share)
        radius = radius_of(slack, self.steepness).min(axis=1).clip(min=0)
        return np.where(self.tied | self.negative_variance, 0.0, radius)

    def failure_probability(self, perturbation: float) -> Float[np.ndarray, " nodes"]:
        """Eq. 51, summed over the rivals."""
        lead = self.mean - self.steepness * perturbation
        each = np.divide(self.variance, self.variance + lead**2, out=np.ones_like(lead), where=lead > 0)
        return np.where(self.tied | self.negative_variance, 1.0, each.sum(axis=1).clip(max=1))


def global_steepness(lipschitz: float) -> Float[np.ndarray, "1 1"]:
    """`sqrt(2) C` (Eq. 49)."""
    return np.full((1, 1), np.sqrt(2) * lipschitz)
