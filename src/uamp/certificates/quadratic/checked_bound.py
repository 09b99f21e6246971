"""The radius that some multipliers prove. Nothing here trusts how they were found."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import linalg

from uamp._util.gaussian import symmetric_root
from uamp.certificates.linear.concretization import ConcreteBound
from uamp.certificates.linear.failure_budget import FailureBudget
from uamp.certificates.quadratic.program import Lagrangian, Multipliers, Program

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


SAFETY = 1e-8  # So much of the size of the Hessian's diagonal terms, and of the value's, is left to rounding.


class Candidate(NamedTuple):
    program: Program
    multipliers: Multipliers
    eps: float
    """The program holds up to it, and has it as its unit of length."""


def checked_radius(candidates: Sequence[Candidate], delta: float, *, gaussian: bool) -> float:
    """From a candidate for each other class. It is 0 if any fails the check."""
    if not all(
        np.isfinite(part).all() and (part >= 0).all() for each in candidates for part in each.multipliers
    ):
        return 0.0
    try:
        checked = [Lagrangian(program, chosen, program.attack, SAFETY) for program, chosen, _ in candidates]
    except linalg.LinAlgError:
        return 0.0
    values = np.array([[each.terms.sum() - SAFETY * np.abs(each.terms).sum() for each in checked]])
    excess = np.array([[each.program.excess(each.multipliers) for each in checked]])
    eps = min(each.eps for each in candidates)
    zeros, steepness = np.zeros_like(values), np.array([[(eps / each.eps) ** 2 for each in candidates]])
    squares = values / steepness
    if any(each.program.noise.any() for each in checked) or excess.any():
        tails = Envelopes(*np.stack([_lost_to_noise(each, gaussian) for each in checked], axis=1))
        lost = ConcreteBound(zeros, zeros + 1, steepness, excess, zeros)
        squares, _ = FailureBudget(delta, tails.tail).radii(values, lost)
    return eps * float(np.sqrt(min(squares.min(), 1))) if (squares > 0).all() else 0.0


def _lost_to_noise(lagrangian: Lagrangian, gaussian: bool) -> Envelopes:
    """The least value is a concave quadratic of the noise."""
    program, multipliers = lagrangian.program, lagrangian.multipliers
    root = symmetric_root(program.noise + SAFETY * np.diag(program.noise.diagonal()))
    slope = program.coefficients(multipliers, lagrangian.minimiser)[program.units :] @ root
    half = lagrangian.whitened(multipliers.products[:, None] * root[:-1])
    curvatures, axes = np.linalg.eigh(half.T @ half / 2)
    return envelopes(
        slope @ axes, curvatures.clip(min=0) + SAFETY * (curvatures[-1] + SAFETY), gaussian=gaussian
    )
