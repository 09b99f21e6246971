"""SiLU, or swish: `x sigmoid(x)`."""

from functools import partial
from typing import Any, final

import numpy as np

from uamp.activations.base import Activation, Derivatives, Entries
from uamp.activations.mixtures import gated_expected, logistic_mixture, mixed
from uamp.activations.sigmoid import Sigmoid

_BEND = 2.3993572805154675  # The root of `x tanh(x / 2) = 2`.


@final
class SiLU(Activation):
    # It is steepest at the bend, with slope 1.09984, and its least value is -0.27846.
    name, lipschitz, image = "silu", 1.1, (-0.2785, np.inf)
    smoothness = 0.5
    starts_convex, inflections = False, (-_BEND, _BEND)

    def function(self, x: Any) -> Any:
        return x * Sigmoid().function(x)

    def slope(self, x: Entries) -> Entries:
        return Sigmoid().function(x) + x * Sigmoid().slope(x)

    def expected(self, mean: Entries, variance: Entries) -> Derivatives:
        return mixed(logistic_mixture(), partial(gated_expected, mean, variance))
