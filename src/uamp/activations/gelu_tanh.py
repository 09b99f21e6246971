"""The tanh form of GELU, `x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2`."""

import math
from functools import cache, partial
from typing import Any, final

import numpy as np
from scipy import special

from uamp.activations.base import Activation, Derivatives, Entries
from uamp.activations.mixtures import Mixture, gated_expected, mixed
from uamp.activations.sigmoid import Sigmoid

_FACTOR, _CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715
_FLAT = 30.0  # Beyond it the gate is 0 or 1 in float64, and the cube might overflow.
_BEND = 1.4185040087908283


@final
class TanhGELU(Activation):
    # It is steepest at the bend, with slope 1.12899, and its least value is -0.17004.
    name, lipschitz, image = "gelu_tanh", 1.129, (-0.1701, np.inf)
    smoothness = 0.798
    starts_convex, inflections = False, (-_BEND, _BEND)

    def function(self, x: Any) -> Any:
        return x * Sigmoid().function(_argument(x))

    def slope(self, x: Entries) -> Entries:
        near, argument = x.clip(-_FLAT, _FLAT), _argument(x)
        return Sigmoid().function(argument) + near * Sigmoid().slope(argument) * _FACTOR * (
            1 + 3 * _CUBIC * near**2
        )

    def expected(self, mean: Entries, variance: Entries) -> Derivatives:
        return mixed(_gate_mixture(), partial(gated_expected, mean, variance))


def _argument(x: Any) -> Any:
    near = x.clip(-_FLAT, _FLAT)
    return _FACTOR * (near + _CUBIC * near**3)


@cache
def _gate_mixture() -> Mixture:
    """Normal CDFs that add up to the gate to 1e-9, by least squares. Some weights are negative."""
    x, scales = np.linspace(0, 10, 2001), np.geomspace(0.5, 1.4, 16)
    weights = np.linalg.lstsq(special.ndtr(-x[:, None] / scales), special.expit(-_argument(x)))[0]
    return weights / weights.sum(), scales
