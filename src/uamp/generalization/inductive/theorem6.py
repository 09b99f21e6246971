"""Theorem 6's right side, from its terms."""

import math
from dataclasses import dataclass

import numpy as np

from uamp._util.checks import check_count, check_delta, nonnegative_number
from uamp._util.frames import OneRow
from uamp.errors import UampError
from uamp.generalization.inductive.concentration import log_deviation_bound


@dataclass(frozen=True, kw_only=True)
class Theorem6(OneRow):
    """The paper's bound on the Wasserstein distance W1 between the training losses and the test losses.

    It is `2 C eps + M sqrt(chi / |S| * (2 (K + 1) ln 2 + 2 ln(1 / delta)))`, where `|S|` is `sample_size`.
    """

    lipschitz: float
    """C, the Lipschitz constant of the loss with respect to FCD_1."""
    diameter: float
    """M, the largest W1 between two nodes' losses. It bounds the left side too, trivially."""
    cells: float
    """K, the number of eps-balls that cover the labelled nodes."""
    colours: int
    """chi, the chromatic number of the sample's dependency graph, or more."""
    sample_size: int
    eps: float = 0.99
    delta: float = 0.05

    def __post_init__(self) -> None:
        for name in ("lipschitz", "diameter", "eps"):
            nonnegative_number(getattr(self, name), name)
        if nonnegative_number(self.cells, "cells") == 0:
            raise UampError("cells must be positive")
        check_count(self.colours, "colours", minimum=1)
        check_count(self.sample_size, "sample_size", minimum=1)
        check_delta(self.delta)

    @property
    def bound(self) -> float:
        """The formula's value."""
        return math.exp(self.log_bound_with(math.log(self.cells)))

    def log_bound_with(self, log_cells: float) -> float:
        """ln of the bound for another K, given as ln K, because Theorem 5's K fits no float."""
        log_deviation = log_deviation_bound(
            log_cells=log_cells, colours=self.colours, sample_size=self.sample_size, delta=self.delta
        )
        with np.errstate(divide="ignore"):
            within_cells = np.log(2 * self.lipschitz * self.eps)
        between_cells = math.log(self.diameter) + log_deviation if self.diameter else -math.inf
        return float(np.logaddexp(within_cells, between_cells))
