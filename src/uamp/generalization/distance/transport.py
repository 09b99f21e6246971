"""W_p between two clouds of equally weighted points."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import final

import numpy as np
from jaxtyping import Float
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from uamp._util.arithmetic import binary_unit
from uamp._util.checks import check_count, check_no_overflow, nonnegative_number
from uamp.errors import UampError

MAX_DRAWS = 5_000  # A problem has draws² costs, and takes about draws³ steps.
MIN_REGULARIZATION = 0.002  # Below it, exp(-cost / regularization) underflows.
MISPLACED_MASS = 1e-3  # Where Sinkhorn's iteration stops. Each further digit takes ten times as long.
PRICE_BLUR, PRICE_ROUNDS = 0.2, 10

Cloud = Float[np.ndarray, "draws features"]
Table = Float[np.ndarray, "draws draws"]


@dataclass(frozen=True, kw_only=True)
class Transport(ABC):
    draws: int = 100
    seed: int = 0

    def __post_init__(self) -> None:
        check_count(self.draws, "draws", minimum=1)
        check_count(self.seed, "seed", minimum=0)
        if self.draws > MAX_DRAWS:
            raise UampError(f"transport is limited to {MAX_DRAWS:,} draws a node, not {self.draws:,}")

    def distance(self, first: Cloud, second: Cloud, *, p: float = 1, norm: float = 2) -> float:
        lengths = _lengths(first, second, norm)
        # Pairing the points in order is a plan too. For a shifted copy it is the best, and there a small
        # distance would drown in Sinkhorn's blur.
        in_order = _plan_length(np.eye(len(lengths)) / len(lengths), lengths, p)
        # A longer move alone costs twice that plan. At a large p, its cost would drown all that matter.
        capped = lengths.clip(max=in_order * (2 * len(lengths)) ** (1 / p)) if p > 2 else lengths
        cost = (capped / (capped.max() or 1)) ** p
        # Subtracting a constant from a row or a column changes no plan, and the rest does not grow with the
        # distance between the clouds.
        reduced = cost - cost.min(axis=1, keepdims=True)
        reduced -= reduced.min(axis=0)
        plan = self._plan(reduced / (reduced.max() or 1))
        return min(_plan_length(plan, lengths, p), in_order)

    @abstractmethod
    def _plan(self, cost: Table) -> Table:
        """The mass moved between each two points, for costs between 0 and 1."""


@final
@dataclass(frozen=True, kw_only=True)
class ExactTransport(Transport):
    """The optimal plan between `draws` points for each node, which pairs them one to one."""

    def _plan(self, cost: Table) -> Table:
        plan = np.zeros_like(cost)
        plan[linear_sum_assignment(_priced(cost))] = 1 / len(cost)
        return plan


@final
@dataclass(frozen=True, kw_only=True)
class Sinkhorn(Transport):
    """The cost of the entropic plan (Cuturi, 2013) between the same points as in `ExactTransport`.

    If pairing the points in order costs less, it gives that. The result lies above the exact one, the more
    so at a large p, and falls to it with `regularization`.

    Args:
        regularization: at least 0.002. It is relative to the range of the costs, so the features' unit does
            not matter.
    """

    regularization: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        if nonnegative_number(self.regularization, "regularization") < MIN_REGULARIZATION:
            raise UampError(
                f"regularization must be at least {MIN_REGULARIZATION}; ExactTransport needs none"
            )

    def _plan(self, cost: Table) -> Table:
        import ot  # Late, because POT imports every array library that it finds.

        mass = np.full(len(cost), 1 / len(cost))
        tolerance = MISPLACED_MASS / np.sqrt(len(cost))
        return ot.sinkhorn(mass, mass, cost, self.regularization, numItermax=100_000, stopThr=tolerance)


def _priced(cost: Table) -> Table:
    """Less a rough price for each column, from Sinkhorn's iteration. It changes no plan, but saves time."""
    cost = cost - cost.mean(axis=1, keepdims=True)
    cost -= cost.mean(axis=0)
    blur = PRICE_BLUR * cost.std() or 1
    cost -= cost.min(axis=1, keepdims=True)
    cost -= cost.min(axis=0)
    kernel, scale = np.exp(cost / -blur), np.ones(len(cost))
    for _ in range(PRICE_ROUNDS):
        scale = 1 / ((1 / (kernel @ scale)) @ kernel)
    return cost - blur * np.log(scale)


def _lengths(first: Cloud, second: Cloud, norm: float) -> Table:
    """All pairwise distances, computed on rescaled points so that no power leaves float64's range."""
    extent = np.ptp(np.vstack([first, second]), axis=0)
    unit = binary_unit(extent.max())
    first, second = (np.where(extent > 0, cloud, 0) / unit for cloud in (first, second))
    lengths = unit * (cdist(first, second) if norm == 2 else cdist(first, second, "minkowski", p=norm))
    check_no_overflow("the distances", lengths)
    return lengths


def _plan_length(plan: Table, lengths: Table, p: float) -> float:
    """The power mean of the moves, scaled by the longest so that no p makes them all underflow."""
    moves, mass = lengths[plan > 0], plan[plan > 0]
    longest = moves.max() or 1
    return float(longest * (mass @ (moves / longest) ** p) ** (1 / p))
