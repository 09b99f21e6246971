"""The radius that some multipliers prove. Nothing here trusts how they were found."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from uamp._util.gaussian import symmetric_root
from uamp.certificates.linear.concretization import ConcreteBound
from uamp.certificates.linear.failure_budget import FailureBudget
from uamp.certificates.quadratic.program import Lagrangian, Multipliers, Program
from uamp.certificates.quadratic.quadratic_tail import Envelopes, envelopes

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
