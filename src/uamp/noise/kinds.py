"""The interface of all noise, and the zero-mean Gaussian kinds."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from uamp._util.checks import finite_array, nonnegative_number, refuse_entries
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.noise.distribution import NoiseDistribution

MAX_COUPLED_NODES = 10_000  # The coupling is a dense matrix, inverted at a cubic cost.

Values = Float[np.ndarray, "nodes features"]


class Noise(ABC):
    """The base of all noise. A new kind is a subclass with the one method `on`."""

    in_words = "noise of your own"

    @abstractmethod
    def on(self, graph: Graph, nodes: Int[np.ndarray, " nodes"], values: Values) -> NoiseDistribution:
        """The noise on these rows of the graph's feature matrix, which hold `values`."""


GivenNoise = Noise | Mapping[str, Noise]
"""For a model with several inputs, a dict by their names."""


class IndependentNoise(Noise):
    """Independent zero-mean Gaussian noise on every entry.

    Args:
        std: the standard deviation, as a scalar or with the shape (features,), (nodes, features) or
            (nodes, 1). It may be zero.
    """

    in_words = "independent Gaussian noise"

    def __init__(self, std: ArrayLike) -> None:
        self.std = nonnegative_array(std, "noise std")

    def on(self, graph: Graph, nodes: Int[np.ndarray, " nodes"], values: Values) -> NoiseDistribution:
        return NoiseDistribution(len(nodes), of_rows(self.std, "noise std", graph, nodes, values) ** 2)


class RelativeNoise(Noise):
    """Independent zero-mean Gaussian noise, whose standard deviation is `level` times each entry's size.

    It follows the features that it meets, so it serves many scenarios. `level` takes the shapes of `std` in
    `IndependentNoise`.
    """

    in_words = "independent Gaussian noise in proportion to each entry"

    def __init__(self, level: ArrayLike) -> None:
        self.level = nonnegative_array(level, "noise level")

    def on(self, graph: Graph, nodes: Int[np.ndarray, " nodes"], values: Values) -> NoiseDistribution:
        std = of_rows(self.level, "noise level", graph, nodes, values) * values
        return NoiseDistribution(len(nodes), std**2)


class CorrelatedNoise(Noise):
    """Zero-mean Gaussian noise, correlated within a node and independent between nodes.

    Args:
        cov: (features, features), or (nodes, features, features) for a covariance of each node's own. It may
            be singular.
    """

    in_words = "Gaussian noise that is correlated within each node"

    def __init__(self, cov: ArrayLike) -> None:
        self.cov = _covariance(cov)

    def on(self, graph: Graph, nodes: Int[np.ndarray, " nodes"], values: Values) -> NoiseDistribution:
        features = values.shape[1]
        _check_shape(self.cov, "noise cov", (features, features), (graph.num_nodes, features, features))
        return NoiseDistribution(len(nodes), self.cov[nodes] if self.cov.ndim == 3 else self.cov[None])


class GraphCoupledNoise(Noise):
    """Zero-mean Gaussian noise that is correlated along the edges too.

    Its joint covariance is `inverse(I + coupling * L) kron cov`. L is the Laplacian of `(A + A') / 2`, where
    A is the adjacency matrix.

    Args:
        cov: (features, features). It may be singular.
    """

    in_words = "Gaussian noise that is correlated along the edges"

    def __init__(self, cov: ArrayLike, *, coupling: float) -> None:
        self.cov = _covariance(cov)
        self.coupling = nonnegative_number(coupling, "coupling")

    def on(self, graph: Graph, nodes: Int[np.ndarray, " nodes"], values: Values) -> NoiseDistribution:
        features = values.shape[1]
        _check_shape(self.cov, "noise cov", (features, features))
        if not graph.has_known_edges:
            raise UampError("GraphCoupledNoise needs edges between these rows, and the import found none")
        if graph.num_nodes > MAX_COUPLED_NODES:
            raise UampError(
                f"graph-coupled noise is limited to {MAX_COUPLED_NODES:,} nodes, not {graph.num_nodes:,}"
            )
        refuse_entries(graph.weights, graph.weights < 0, "edge weights that couple noise", "zero or positive")
        identity = np.eye(graph.num_nodes)
        coupling = np.linalg.solve(identity + self.coupling * graph.laplacian(), identity[:, nodes])[nodes]
        return NoiseDistribution(len(nodes), self.cov[None], coupling)


def relative_noise(features: Float[np.ndarray, "nodes features"], level: ArrayLike) -> IndependentNoise:
    """The paper's noise on real data: each entry's standard deviation is `level` times its magnitude."""
    return IndependentNoise(np.abs(features) * level)


def whole_distribution(
    noise: Noise, graph: Graph, features: Float[np.ndarray, "nodes features"]
) -> NoiseDistribution:
    """The noise on all of the feature matrix."""
    return noise.on(graph, np.arange(len(features)), features)


def gaussian_distribution(noise: Noise, graph: Graph, features: Values, analysis: str) -> NoiseDistribution:
    """As `whole_distribution`, for an analysis whose formulas are a Gaussian's."""
    distribution = whole_distribution(noise, graph, features)
    if distribution.law:
        raise UampError(f"{analysis} is defined for Gaussian noise, and not for {distribution.law.name}")
    return distribution


def nonnegative_array(values: ArrayLike, name: str) -> np.ndarray:
    array = finite_array(values, name)
    refuse_entries(array, array < 0, name, "zero or positive")
    return array


def of_rows(
    array: np.ndarray, name: str, graph: Graph, nodes: Int[np.ndarray, " nodes"], values: Values
) -> Float[np.ndarray, "#nodes features"]:
    """A parameter of the noise, which was given for all entries, or for each feature, entry or node."""
    features = values.shape[1]
    _check_shape(array, name, (), (features,), (graph.num_nodes, features), (graph.num_nodes, 1))
    return (array[nodes] if array.ndim == 2 else array) * np.ones((1, features))


def check_noise(noise: object) -> None:
    if not isinstance(noise, Noise):
        raise UampError(f"noise must be a noise object such as uamp.IndependentNoise(std), not {noise!r:.40}")


def _covariance(values: ArrayLike) -> Float[np.ndarray, "*nodes features features"]:
    cov = finite_array(values, "noise cov")
    if cov.ndim not in (2, 3) or cov.shape[-1] != cov.shape[-2] or cov.size == 0:
        raise UampError(f"noise cov must be a square matrix, or one for each node, not of shape {cov.shape}")
    variances = np.diagonal(cov, axis1=-2, axis2=-1)
    refuse_entries(variances, variances < 0, "noise variances", "zero or positive")
    # Judged as correlations, so that a feature on a large scale cannot hide a fault in the others.
    std = np.sqrt(variances)
    scale = std[..., :, None] * std[..., None, :]
    refuse_entries(cov, (scale == 0) & (cov != 0), "noise cov", "zero beside a zero variance")
    correlation = cov / np.where(scale > 0, scale, 1)
    tolerance = 1e-5  # Wide enough for a matrix that was computed in float32.
    asymmetric = np.abs(correlation - correlation.mT).max(axis=(-2, -1)) > tolerance
    eigenvalues = np.linalg.eigvalsh(correlation)
    indefinite = eigenvalues[..., 0] < -tolerance * eigenvalues[..., -1]
    for wrong, requirement in ((asymmetric, "symmetric"), (indefinite, "positive semidefinite")):
        if wrong.any():
            culprit = f", and that of node {wrong.argmax()} is not" if cov.ndim == 3 else ""
            raise UampError(f"noise cov must be {requirement}{culprit}")
    return (cov + cov.mT) / 2


def _check_shape(array: np.ndarray, name: str, *shapes: tuple[int, ...]) -> None:
    if array.shape not in shapes:
        expected = " or ".join(map(str, shapes))
        raise UampError(f"{name} has shape {array.shape}, but these features need {expected}")
