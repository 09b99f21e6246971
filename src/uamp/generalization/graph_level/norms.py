"""The quantities of a model and of its graphs that the bounds depend on, and how far they let logits move."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from uamp._util.checks import check_count, finite_matrices, nonnegative_number
from uamp.errors import UampError
from uamp.graphs.graph_dataset import GraphDataset
from uamp.models.graph_level.lecture import MPGNN, LectureModel


@dataclass(frozen=True, eq=False)
class Norms:
    """The comments give the lecture's symbols. ReLU and tanh are 1-Lipschitz, so C is W2's spectral norm."""

    recurrent: bool
    """True for an MPGNN, and False for a GCN."""
    layers: int  # l
    width: int  # h
    degree: int  # d, the largest degree plus 1
    log_radius: float  # B
    log_spectral: Float[np.ndarray, " matrices"]
    log_frobenius: Float[np.ndarray, " matrices"]

    @classmethod
    def of(
        cls, model: LectureModel, data: GraphDataset, max_degree: int | None, feature_norm: float | None
    ) -> Self:
        """`max_degree` and `feature_norm` default to those of `data`, and may not be below them."""
        if not isinstance(model, LectureModel):
            raise UampError(f"the bounds are for a uamp.GraphGCN or MPGNN, not a {type(model).__name__}")
        model.check_data(data)
        degree = data.max_degree if max_degree is None else max_degree
        radius = (
            data.feature_norm if feature_norm is None else nonnegative_number(feature_norm, "feature_norm")
        )
        check_count(degree, "max_degree", minimum=data.max_degree)
        if radius < data.feature_norm * (1 - 1e-12):
            raise UampError(f"feature_norm is {radius:g}, and a node's features have {data.feature_norm:g}")
        if not radius or not all(matrix.any() for matrix in model.matrices):
            raise UampError(
                "the bounds divide by the norms of the features and of each matrix, and one is zero"
            )
        singular = [np.linalg.svdvals(matrix) for matrix in model.matrices]
        return cls(
            isinstance(model, MPGNN),
            model.layers,
            max(max(matrix.shape) for matrix in model.matrices),
            int(degree) + 1,
            np.log(radius),
            np.log([values[0] for values in singular]),
            np.log([np.hypot.reduce(values) for values in singular]),
        )

    @property
    def log_lambda(self) -> float:
        return self.log_spectral[0] + self.log_spectral[-1]

    @property
    def log_xi(self) -> float:
        """`((dC)^(l-1) - 1) / (dC - 1)` as the sum of its terms, which holds at dC = 1 too."""
        return logsumexp(np.arange(self.layers - 1) * (np.log(self.degree) + self.log_spectral[1]))

    @property
    def log_weight_norm(self) -> float:
        """The logarithm of |w|, the Euclidean norm of all weights together."""
        return logsumexp(2 * self.log_frobenius) / 2

    @property
    def log_reach(self) -> float:
        """The logarithm of an upper bound on the norm of any graph's logits."""
        if self.recurrent:
            return self.log_radius + self.log_lambda + self.log_xi
        return self.log_radius + (self.layers - 1) / 2 * np.log(self.degree) + self.log_spectral.sum()


def exp(logarithm: float) -> float:
    """The exponential, which overflows to infinity without a warning."""
    with np.errstate(over="ignore"):
        return float(np.exp(logarithm))


def perturbation_bound(model: LectureModel, data: GraphDataset, changes: Sequence[ArrayLike]) -> float:
    """A bound on the L2 change of any graph's logits when `changes` are added to `model.matrices`.

    This is the lecture's Lemma 3.1 for a GCN, and 3.3 for an MPGNN.
    The spectral norm of each change may be up to `1 / model.layers` of its matrix's.
    """
    norms = Norms.of(model, data, None, None)
    matrices = finite_matrices(changes, "changes")
    if [matrix.shape for matrix in matrices] != (shapes := [matrix.shape for matrix in model.matrices]):
        raise UampError(f"changes must have the shapes of the model's matrices, {shapes}")
    shares = np.array([np.linalg.norm(matrix, 2) for matrix in matrices]) / np.exp(norms.log_spectral)
    if shares.max() * model.layers > 1 + 1e-9:  # The factor e has room for this rounding.
        raise UampError(
            f"changes[{shares.argmax()}] has {shares.max():.3g} times its matrix's spectral norm, "
            f"and the lemma allows 1/{model.layers}"
        )
    total = model.layers * shares.max() if norms.recurrent else shares.sum()
    return exp(1 + norms.log_reach + np.log(total)) if total else 0.0
