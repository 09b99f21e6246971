"""Arithmetic at zero and at infinity, without NaN and without warnings."""

import numpy as np


def ratio(numerator: np.ndarray, denominator: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    """The quotient, or `otherwise` where the denominator is zero. Overflow gives infinity."""
    out = np.full(np.broadcast_shapes(numerator.shape, denominator.shape), otherwise, float)
    with np.errstate(over="ignore"):
        return np.divide(numerator, denominator, out=out, where=denominator != 0)


def radius_of(slack: np.ndarray, steepness: np.ndarray) -> np.ndarray:
    """The size of perturbation that uses up the slack. It is not positive where there is no slack."""
    return np.where(steepness > 0, ratio(slack, steepness), np.where(slack > 0, np.inf, -np.inf))


def binary_unit(size: np.ndarray) -> np.ndarray:
    """A power of two near each size. Dividing by it rounds nothing."""
    return np.ldexp(0.5, np.frexp(size)[1])


def lengths_of(vectors: np.ndarray, order: float = 2) -> np.ndarray:
    """The norms along the last axis, also where the entries' powers would leave the range of float64."""
    unit = binary_unit(np.abs(vectors).max(axis=-1))
    return unit * np.linalg.norm(vectors / unit[..., None], order, axis=-1)
