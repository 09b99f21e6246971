"""Bounds on the tail of `Y = a . noise / sqrt(a' V a)`, for every vector a. V is a variance proxy."""

from collections.abc import Callable

import numpy as np
from scipy import special

Tail = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From the logarithm of a probability p to a t >= 0 and a rate h > 0, with `P(Y > t + x) <= p exp(-h x)`."""


def gaussian_tail(log_probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tail's logarithm is concave, so it lies under its tangent at t."""
    t = np.maximum(-special.ndtri_exp(log_probability), 0)
    return t, np.sqrt(2 / np.pi) / special.erfcx(t / np.sqrt(2))


def hoeffding_tail(log_probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Only for sub-Gaussian noise, with `E exp(h Y) <= exp(h^2 / 2)`. `quadratic` relies on that too."""
    t = np.sqrt(-2 * log_probability)
    return t, t


def laplace_tail(log_probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Chernoff's `exp(-h t) / (1 - h^2 / 2)`, at `h^2 / 2 = L / (L + 2)` for the probability exp(-L)."""
    level = -log_probability
    rate = np.sqrt(2 * level / (level + 2))
    return (level + np.log1p(level / 2)) / rate, rate
