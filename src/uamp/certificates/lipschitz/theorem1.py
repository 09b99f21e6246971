"""The paper's Theorem 1: Cantelli's inequality for the noise, and a Lipschitz constant for the attacker.

`methods.py` applies these formulas to a model.
"""

import numpy as np
from jaxtyping import Float

from uamp._util.arithmetic import radius_of
from uamp.moments.margins import MarginMoments

Constants = Float[np.ndarray, "#nodes #others"]
"""The most that each margin changes for each unit of perturbation."""


def certified_radius(
    margins: MarginMoments, lipschitz: Constants, delta: float
) -> Float[np.ndarray, " nodes"]:
    """Eq. 14. The other classes share delta equally."""
    share = delta / margins.mean.shape[1]
    slack = margins.mean - np.sqrt(margins.variance * (1 - share) / share)
    radius = radius_of(slack, lipschitz).min(axis=1).clip(min=0)
    return np.where(margins.tied | margins.negative_variance, 0.0, radius)


def failure_bound(
    margins: MarginMoments, lipschitz: Constants, perturbation: float
) -> Float[np.ndarray, " nodes"]:
    """Eq. 51, summed over the other classes."""
    lead, variance = margins.mean - lipschitz * perturbation, margins.variance
    each = np.divide(variance, variance + lead**2, out=np.ones_like(lead), where=lead > 0)
    return np.where(margins.tied | margins.negative_variance, 1.0, each.sum(axis=1).clip(max=1))


def margin_constant(network_constant: float) -> Constants:
    """`sqrt(2) C` (Eq. 49)."""
    return np.full((1, 1), np.sqrt(2) * network_constant)
