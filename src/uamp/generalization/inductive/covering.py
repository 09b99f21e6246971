"""How many balls cover the nodes: in theory (Theorems 4 and 5), and on a given sample (Appendix G)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from uamp._util.checks import check_count, nonnegative_number
from uamp.errors import UampError
from uamp.generalization.distance.convolved import NodeGaussians


def log_covering_number(eps: float, *, features: int, classes: int = 1) -> float:
    """The natural logarithm of the paper's bound on the number of eps-balls that cover the nodes.

    That is Theorem 4 for one class, and Theorem 5 for more. `eps` lies between 0 and 1. The formula is
    Eq. 121, which is meant for small eps. Where it gives less than one ball a class, it is raised to that.
    """
    check_count(classes, "classes", minimum=1)
    return math.log(classes) + max(covering_exponent(eps, features), 0.0)


def covering_exponent(eps: float, features: int) -> float:
    """The exponent of Eq. 121, as printed. It is negative near eps = 1, and infinite past float64."""
    check_count(features, "features", minimum=1)
    if not 0 < nonnegative_number(eps, "eps") < 1:
        raise UampError(f"the covering number needs an eps strictly between 0 and 1, not {eps!r}")
    # theta bounds the density of a cover. Its ln ln is undefined in 1D, where the 2D value is valid too.
    dimension = max(features, 2)
    theta = dimension * (5 + math.log(dimension) + math.log(math.log(dimension)))
    log_ratio = math.log(-math.log(eps)) - math.log(eps)
    c2 = (features + 1) * math.log(3) + (features + 2) * math.log(2) + math.log(theta)
    with np.errstate(over="ignore"):
        power = np.exp(features * (math.log(3) + log_ratio))
        return float(math.e * theta * power * ((features + 1) * log_ratio + c2))


@dataclass(frozen=True, eq=False)
class Cover:
    """Centres in the order of a farthest-first traversal, which serves every radius at once.

    The centres with a gap above eps are a maximal eps-separated set, and so an eps-cover. Nodes of
    different classes are infinitely far apart (Eq. 20). The distance is FCD_2, which is at least FCD_1.
    """

    centres: Int[np.ndarray, " centres"]
    gaps: Float[np.ndarray, " centres"]
    """Each centre's distance from the earlier ones of its class."""

    @classmethod
    def of(cls, gaussians: NodeGaussians, labels: Int[np.ndarray, " nodes"], smallest_eps: float) -> Self:
        classes = (np.flatnonzero(labels == label) for label in np.unique(labels))
        found = [centre for members in classes for centre in _traverse(gaussians, members, smallest_eps)]
        centres, gaps = zip(*found, strict=True)
        return cls(np.array(centres), np.array(gaps))

    def size(self, eps: float) -> int:
        """K: the number of centres, and so of Voronoi cells. `eps` must be at least `smallest_eps`."""
        return int(np.sum(self.gaps > eps))


def _traverse(
    gaussians: NodeGaussians, members: Int[np.ndarray, " members"], eps: float
) -> Iterator[tuple[int, float]]:
    gaps = np.full(len(members), np.inf)
    while len(members):
        farthest = gaps.argmax()
        yield members[farthest], gaps[farthest]
        gaps = np.minimum(gaps, gaussians.w2(members[[farthest]], members))
        members, gaps = members[gaps > eps], gaps[gaps > eps]
