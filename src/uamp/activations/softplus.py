"""Softplus, `log(1 + exp(x))`."""

from typing import Any, final

import numpy as np
from scipy import special

from uamp.activations.base import Activation, Derivatives, Entries
from uamp.activations.mixtures import logistic_mixture, mixed
from uamp.activations.relu import ReLU


@final
class Softplus(Activation):
    name, lipschitz, image = "softplus", 1.0, (0, np.inf)
    smoothness = 0.25
    starts_convex, inflections = True, ()

    def function(self, x: Any) -> Any:
        return x.__array_namespace__().logaddexp(0.0, x)

    def slope(self, x: Entries) -> Entries:
        return special.expit(x)

    def expected(self, mean: Entries, variance: Entries) -> Derivatives:
        """Softplus is ReLU smoothed by logistic noise, and that is a mixture of Gaussians."""
        return mixed(logistic_mixture(), lambda scale: ReLU().expected(mean, variance + scale**2))
