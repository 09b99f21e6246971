"""Activation functions, their derivatives, and the expectations of both under a Gaussian."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import special

from uamp.checks import check_choice
from uamp.gaussian import clipped_root

Entries = Float[np.ndarray, "*entries"]

SOFTPLUS_BETA = 20.0  # The paper's smooth stand-in for ReLU in the Taylor methods (Appendix B.1).
# In standard deviations. Farther out a Gaussian's tail is below 1e-32, and products of such tails
# underflow, which is very slow on Intel's processors.
KINK_REACH = 12


class Derivatives(NamedTuple):
    value: Entries
    slope: Entries
    curvature: Entries


@dataclass(frozen=True)
class Activation:
    name: str
    lipschitz: float
    function: Callable[[Any], Any]
    """f itself, on NumPy and JAX arrays alike."""
    slope: Callable[[Entries], Entries]
    """f' itself, where `taylor` may be that of a stand-in."""
    inflections: tuple[float, ...]
    """Between them, f is convex or concave."""
    image: tuple[float, float]
    """No value of f lies outside."""
    taylor: Callable[[Entries], Derivatives]
    """f, f' and f'' at a point."""
    expected: Callable[[Entries, Entries], Derivatives]
    """E f, E f' and E f'' under N(mean, variance). The variance may be zero, or below by rounding."""

    def __repr__(self) -> str:
        return self.name


def _normal_pdf(z: Entries) -> Entries:
    # The density is zero in float64 beyond 40, and the clip keeps the square finite.
    return np.exp(-0.5 * z.clip(-40, 40) ** 2) / np.sqrt(2 * np.pi)


def _relu(x: Any) -> Any:
    return x * (x > 0)


def _relu_slope(x: Entries) -> Entries:
    return (x > 0).astype(float)


def _relu_taylor(x: Entries) -> Derivatives:
    step = _sigmoid_taylor(SOFTPLUS_BETA * x)
    softplus = np.logaddexp(0, SOFTPLUS_BETA * x) / SOFTPLUS_BETA
    return Derivatives(softplus, step.value, SOFTPLUS_BETA * step.slope)


def _relu_expected(mean: Entries, variance: Entries) -> Derivatives:
    std = clipped_root(variance)
    near_kink = abs(mean) < KINK_REACH * std
    std = np.where(near_kink, std, 1)
    slope = np.where(near_kink, special.ndtr(mean / std), mean > 0)
    density = near_kink * _normal_pdf(mean / std)
    return Derivatives(mean * slope + std * density, slope, density / std)


def _gelu(x: Any) -> Any:
    if isinstance(x, np.ndarray):
        return x * special.ndtr(x)
    from jax.nn import gelu

    return gelu(x, approximate=False)


def _gelu_slope(x: Entries) -> Entries:
    return special.ndtr(x) + x * _normal_pdf(x)


def _gelu_taylor(x: Entries) -> Derivatives:
    return _gelu_expected(x, np.zeros_like(x))


def _gelu_expected(mean: Entries, variance: Entries) -> Derivatives:
    scale = np.sqrt(1 + variance)
    z = mean / scale
    cdf, pdf = special.ndtr(z), _normal_pdf(z)
    return Derivatives(
        mean * cdf + variance / scale * pdf,
        cdf + z * pdf / scale**2,
        pdf / scale * (1 + (1 - z**2) / scale**2),
    )


def _sigmoid(x: Any) -> Any:
    # Only expit keeps its digits in the lower tail, which a certificate needs.
    return special.expit(x) if isinstance(x, np.ndarray) else (1 + _tanh(x / 2)) / 2


def _sigmoid_slope(x: Entries) -> Entries:
    return _tanh_slope(x / 2) / 4


def _sigmoid_taylor(x: Entries) -> Derivatives:
    above, below = special.expit(x), special.expit(-x)
    return Derivatives(above, above * below, above * below * (below - above))


@cache
def _logistic_mixture() -> tuple[Float[np.ndarray, " terms"], Float[np.ndarray, " terms"]]:
    """Weights and scales with `sigmoid(x) = sum(weight * Phi(x / scale))` to 1e-9.

    A logistic variable is a normal one times twice a Kolmogorov variable K. The density of log K falls
    off doubly exponentially, so the trapezoidal rule integrates over it with few points.
    """
    k = np.exp(np.linspace(-1.5, 1.25, 17))
    j = np.arange(1, 41)[:, None]
    weights = k**2 * np.sum((-1.0) ** (j - 1) * j**2 * np.exp(-2 * (j * k) ** 2), axis=0)
    return weights / weights.sum(), 2 * k


def _sigmoid_expected(mean: Entries, variance: Entries) -> Derivatives:
    # Smoothing only widens each normal CDF of the mixture, so the error stays small at any variance.
    total = np.zeros((3, *mean.shape))
    for weight, scale in zip(*_logistic_mixture(), strict=True):
        std = np.sqrt(scale**2 + variance)
        z = mean / std
        density = _normal_pdf(z) / std
        total += weight * np.stack([special.ndtr(z), density, -z / std * density])
    return Derivatives(*total)


def _tanh(x: Any) -> Any:
    return x.__array_namespace__().tanh(x)


def _tanh_slope(x: Entries) -> Entries:
    decay = np.exp(-2 * np.abs(x))  # Unlike 1 - tanh^2, this keeps its digits in the tails.
    return 4 * decay / (1 + decay) ** 2


def _tanh_from(sigmoid_of_double: Derivatives) -> Derivatives:
    """tanh(x) = 2 sigmoid(2 x) - 1."""
    value, slope, curvature = sigmoid_of_double
    return Derivatives(2 * value - 1, 4 * slope, 8 * curvature)


def _tanh_taylor(x: Entries) -> Derivatives:
    return _tanh_from(_sigmoid_taylor(2 * x))


def _tanh_expected(mean: Entries, variance: Entries) -> Derivatives:
    return _tanh_from(_sigmoid_expected(2 * mean, 4 * variance))


ACTIVATIONS = {
    activation.name: activation
    for activation in (
        Activation("relu", 1.0, _relu, _relu_slope, (), (0, np.inf), _relu_taylor, _relu_expected),
        # GELU is steepest at sqrt(2), with slope 1.1289, and its least value is -0.16997.
        Activation(
            "gelu",
            1.129,
            _gelu,
            _gelu_slope,
            (-(2**0.5), 2**0.5),
            (-0.17, np.inf),
            _gelu_taylor,
            _gelu_expected,
        ),
        Activation("tanh", 1.0, _tanh, _tanh_slope, (0,), (-1, 1), _tanh_taylor, _tanh_expected),
        Activation(
            "sigmoid", 0.25, _sigmoid, _sigmoid_slope, (0,), (0, 1), _sigmoid_taylor, _sigmoid_expected
        ),
    )
}


def activation_named(name: str) -> Activation:
    check_choice(name, ACTIVATIONS, "activation")
    return ACTIVATIONS[name]
