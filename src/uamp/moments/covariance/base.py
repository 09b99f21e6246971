"""The interface between the moment methods and the layouts of a covariance."""

from abc import ABC, abstractmethod

import numpy as np
from jaxtyping import Float
from scipy import sparse

from uamp.moments.covariance.patterns import Pattern
from uamp.moments.covariance.stacking import StackedLinearMap


class Covariance(ABC):
    """The covariance of a (nodes, width) array, as a width x width block for each pair of nodes.

    An operation may reuse the memory of `self`, so only its result may be used afterwards.
    """

    @abstractmethod
    def aggregate(self, operator: sparse.csr_array, pattern: Pattern) -> "Covariance":
        """The covariance of `operator @ X`, for the pairs in `pattern`."""

    @abstractmethod
    def linear_map(self, weight: Float[np.ndarray, "width outputs"]) -> "Covariance":
        """The covariance of `X @ weight`."""

    @abstractmethod
    def stacked_linear_map(self, op: StackedLinearMap) -> "Covariance":
        """The covariance of `op(X)`."""

    @abstractmethod
    def activate(
        self, slope: Float[np.ndarray, "nodes width"], curvature: Float[np.ndarray, "nodes width"]
    ) -> "Covariance":
        """`d1 d1' o C + d2 d2' o C o C / 2`, with d1 the slope, d2 the curvature and o entrywise."""

    @abstractmethod
    def node_blocks(self) -> Float[np.ndarray, "nodes width width"]:
        """Each node's covariance with itself."""

    @abstractmethod
    def add_to(self, matrix: Float[np.ndarray, "nodes*width nodes*width"]) -> None:
        """Add the covariance of `X.ravel()` to a C-ordered matrix, in place."""

    def variances(self) -> Float[np.ndarray, "nodes width"]:
        return np.diagonal(self.node_blocks(), axis1=1, axis2=2)
