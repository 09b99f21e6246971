"""Tail bounds for `W = sum(slopes * x + curvatures * x^2)`, for standard x and curvatures above 0."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

Components = Float[np.ndarray, " components"]

_DEVIATIONS = np.geomspace(0.5, 60, 32)  # Each gives an exponent that suits a tail about so far out.
_ANGLES = np.append(np.linspace(0, 2, 60, endpoint=False), np.geomspace(2, 20, 40))


class Envelopes(NamedTuple):
    """`P(W > w) <= exp(log_factor - rate * w)`, for every w and each of the rates."""

    rate: Float[np.ndarray, "*bounds rates"]
    log_factor: Float[np.ndarray, "*bounds rates"]

    def tail(self, log_probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As a `Tail`, for W itself."""
        t = (self.log_factor - log_probability[..., None]) / self.rate
        best = t.argmin(axis=-1)[..., None]
        t, rate = (
            np.take_along_axis(np.broadcast_to(each, t.shape), best, -1)[..., 0] for each in (t, self.rate)
        )
        return t.clip(min=0), rate


def envelopes(slopes: Components, curvatures: Components, *, gaussian: bool) -> Envelopes:
    """Chernoff's bound `M(s) exp(-s w)` holds for any sub-Gaussian vector x, with the Gaussian's M.

    For Gaussian x, the inversion of M along `s + i v` gives a far smaller factor: the integral of
    `|M(s + i v)| / (pi |s + i v|)` over positive v. It falls with v, so a sum over left ends bounds it.
    """
    largest, std = curvatures.max(), np.sqrt(slopes @ slopes + 2 * curvatures @ curvatures)
    rates = 1 / (2 * largest + std / _DEVIATIONS)
    log_factors = np.empty(len(rates))
    for k, rate in enumerate(rates):
        # With `v = s sinh(angle)`, `dv / |s + i v|` is the angle's differential.
        z = rate * (1 + 1j * np.sinh(_ANGLES))
        rest = 1 - 2 * np.outer(z, curvatures)
        log_size = ((z[:, None] ** 2 / rest).real @ slopes**2 - np.log(np.abs(rest)).sum(axis=1)) / 2
        size = np.exp(log_size - log_size[0])
        # Past the last point, the largest curvature alone makes `|M|` fall like the root of v.
        beyond = 2 * np.sqrt(np.abs(1 - 2 * largest * z[-1]) / (2 * largest * z[-1].imag))
        integral = size @ np.append(np.diff(_ANGLES), beyond) / np.pi
        log_factors[k] = log_size[0] + (min(np.log(integral), 0) if gaussian else 0)
    return Envelopes(rates, log_factors)
