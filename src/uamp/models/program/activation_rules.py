"""ATen's activations, as operations of a form. One with parameters is built from the plain ones."""

from collections.abc import Callable
from typing import Any

import numpy as np

from uamp.activations import activation_of
from uamp.activations.base import Activation
from uamp.activations.leaky_relu import LeakyReLU
from uamp.models.program.arithmetic_rules import plus, scaled, times
from uamp.models.program.traced import Traced, Untraceable


def _apply(x: Traced, activation: Activation | str) -> Traced:
    return x.with_matrix(x.matrix.activated(activation_of(activation)))


def _prelu(x: Traced, weight: np.ndarray) -> Traced:
    if (weight == weight.flat[0]).all():
        return _apply(x, LeakyReLU(weight.flat[0]))
    return plus(times(x, weight), times(_apply(x, "relu"), 1 - weight))


def _elu(x: Traced, alpha: float, scale: float, input_scale: float) -> Traced:
    """`scale * x` above 0, and `scale * alpha * (exp(input_scale * x) - 1)` below."""
    if input_scale <= 0:
        raise Untraceable
    result = scaled(_apply(scaled(x, input_scale), "elu"), scale * alpha)
    kink = scale * (1 - alpha * input_scale)
    return plus(result, scaled(_apply(x, "relu"), kink)) if abs(kink) > 1e-15 else result


def _softplus(x: Traced, beta: float, threshold: float) -> Traced:
    # PyTorch takes the identity above the threshold. From 20 on, that differs by 2e-9 at most.
    if threshold < 20 or beta <= 0:
        raise Untraceable("a softplus with a low threshold")
    return scaled(_apply(scaled(x, beta), "softplus"), 1 / beta)


def clamped(x: Traced, low: Any, high: Any) -> Traced:
    if isinstance(low, Traced) or isinstance(high, Traced):
        raise Untraceable
    for limit, sign in ((low, 1), (high, -1)):
        if limit is None:
            continue
        if np.abs(limit).max() > 1e30:
            raise Untraceable("a huge limit")
        if np.any(limit):  # In this form, a limit that is far away costs no digits.
            x = plus(x, scaled(_apply(scaled(plus(x, -limit), -sign), "relu"), sign))
        else:
            x = scaled(_apply(scaled(x, sign), "relu"), sign)
    return x


ACTIVATION_RULES: dict[str, Callable[..., Any]] = {
    **{name: lambda x, name=name: _apply(x, name) for name in ("relu", "tanh", "sigmoid", "silu")},
    "gelu": lambda x, approximate: _apply(x, "gelu" if approximate == "none" else "gelu_tanh"),
    "leaky_relu": lambda x, negative_slope: _apply(x, LeakyReLU(negative_slope)),
    "abs": lambda x: _apply(x, LeakyReLU(-1)),
    "_prelu_kernel": _prelu,
    "elu": _elu,
    "celu": lambda x, alpha: _elu(x, alpha, 1, 1 / alpha),
    "softplus": _softplus,
    "clamp": lambda x, min, max: clamped(x, min, max),
    "clamp_min": lambda x, min: clamped(x, min, None),
    "clamp_max": lambda x, max: clamped(x, None, max),
    "hardtanh": lambda x, min_val, max_val: clamped(x, min_val, max_val),
}
