"""The least squared perturbation that loses one margin, and the Lagrangian that bounds it from below.

Each unstable unit's input is `r - n`, with `r, n >= 0` and `r n = 0`. The forms `z = (r, n, margin)` are
affine in the perturbation p, the noise and r. docs/methods/certificates.md has the proof.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy import linalg

Units = Float[np.ndarray, " units"]
Forms = Float[np.ndarray, " forms"]
Gram = Float[np.ndarray, "units+1 units+1"]
"""Of the forms n and the margin, because r does not depend on the input directly."""


class Multipliers(NamedTuple):
    products: Units
    """Of `r n = 0`."""
    sides: Float[np.ndarray, "3 units"]
    """Of `r >= 0`, of `n >= 0` and of the chord."""
    margin: Float[np.ndarray, "1"]


@dataclass(frozen=True, eq=False)
class Program:
    start: Forms
    """z where p, the noise and r are zero."""
    on_relus: Float[np.ndarray, "forms units"]
    attack: Gram
    noise: Gram
    ends: Float[np.ndarray, "2 units"]
    """The greatest r and n. The chord is `r / ends[0] + n / ends[1] <= 1`."""
    chord_excess: Units
    margin_excess: float
    """The means over delta by which noise loosens the chords and the margin."""

    @classmethod
    def of(
        cls,
        start: Float[np.ndarray, " units+1"],
        on_relus: Float[np.ndarray, "units+1 units"],
        attack: Gram,
        noise: Gram,
        ends: Float[np.ndarray, "2 units"],
        violation: Units,
        margin_excess: float,
    ) -> Self:
        """From the units' inputs and the margin."""
        units = len(violation)
        sign, identity = np.append(-np.ones(units), 1), np.eye(units)
        forms = np.vstack([identity, sign[:, None] * on_relus + np.eye(units + 1, units)])
        attack, noise = (gram * np.outer(sign, sign) for gram in (attack, noise))
        chord_excess = violation * ends.sum(axis=0) / ends.prod(axis=0)
        return cls(
            np.append(np.zeros(units), sign * start), forms, attack, noise, ends, chord_excess, margin_excess
        )

    @property
    def units(self) -> int:
        return self.on_relus.shape[1]

    def coefficients(self, multipliers: Multipliers, z: Forms) -> Forms:
        """The Lagrangian's gradient in the forms."""
        products, sides, margin = multipliers
        swapped = z[:-1].reshape(2, -1)[::-1]
        return np.append(sides[2] / self.ends - sides[:2] + products * swapped, margin)

    def excess(self, multipliers: Multipliers) -> float:
        return float(multipliers.sides[2] @ self.chord_excess + multipliers.margin[0] * self.margin_excess)


class Lagrangian:
    """At some multipliers, least over r and over an input whose directions have `gram` and cost its square.

    It raises `LinAlgError` unless it is convex. `safety` is the share of each diagonal term's size that is
    given up first.
    """

    def __init__(self, program: Program, multipliers: Multipliers, gram: Gram, safety: float = 0.0) -> None:
        self.program, self.multipliers, self.gram = program, multipliers, gram
        products, units = multipliers.products, program.units
        self.coupling = program.on_relus.copy()
        self.coupling[units:] -= gram[:, :-1] * (products / 2)
        # The Hessian in r, once the input is eliminated.
        hessian = products[:, None] * self.coupling[units:-1] + program.on_relus[units:-1].T * products
        hessian[np.diag_indices(units)] -= safety * (2 * products + products**2 * gram.diagonal()[:-1] / 2)
        self.factor = linalg.cholesky(hessian, lower=True, check_finite=False)

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.factor.diagonal()).sum())

    @cached_property
    def terms(self) -> Float[np.ndarray, " terms"]:
        """They add up to the least value."""
        program, units = self.program, self.program.units
        gradient = program.coefficients(self.multipliers, program.start)
        by_input = gradient[units:] @ self.gram @ gradient[units:] / 4
        by_relus = np.sum(self.whitened(gradient @ self.coupling) ** 2) / 2
        at_start = program.coefficients(self.multipliers, np.zeros_like(program.start)) * program.start
        return np.array([*at_start, -self.multipliers.sides[2].sum(), -by_input, -by_relus])

    @cached_property
    def inverse(self) -> Float[np.ndarray, "forms forms"]:
        """The inverse of the whole Hessian, between the forms."""
        half, units = self.whitened(self.coupling.T), self.program.units
        inverse = half.T @ half
        inverse[units:, units:] += self.gram / 2
        return inverse

    @cached_property
    def minimiser(self) -> Forms:
        start = self.program.start
        return start - self.inverse @ self.program.coefficients(self.multipliers, start)

    def whitened(self, vectors: Float[np.ndarray, "units *count"]) -> Float[np.ndarray, "units *count"]:
        return linalg.solve_triangular(self.factor, vectors, lower=True, check_finite=False)
