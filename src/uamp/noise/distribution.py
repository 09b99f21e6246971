"""Noise on an array of known shape: the one form of noise that the analyses read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from uamp._util.gaussian import symmetric_root
from uamp.noise.laws import Entries, Law, gaussian_tail


@dataclass(frozen=True, eq=False)
class NoiseRoot:
    """The linear map from independent standard normals to the noise."""

    node_root: Float[np.ndarray, "#nodes channels *channels"]
    coupling_root: Float[np.ndarray, "nodes nodes"] | None
    weight: Float[np.ndarray, "channels width"] | None

    @property
    def channels(self) -> int:
        return self.node_root.shape[1]

    def __call__(self, normal: Float[Any, "channels nodes batch"]) -> Float[Any, "width nodes batch"]:
        """Turn standard normals into noise. Takes NumPy or JAX arrays."""
        if self.coupling_root is not None:
            normal = self.coupling_root @ normal
        if self.node_root.ndim == 2:
            noise = self.node_root.T[..., None] * normal
        else:
            noise = (self.node_root @ normal.swapaxes(0, 1)).swapaxes(0, 1)
        if self.weight is None:
            return noise
        return (self.weight.T @ noise.reshape(len(noise), -1)).reshape(-1, *noise.shape[1:])


@dataclass(frozen=True, eq=False)
class NoiseDistribution:
    """Noise on a (num_nodes, features) array, times `weight` if there is one.

    `cov` has one row if the nodes share it, and only the variances if the features are independent.
    With a coupling, nodes i and j have the covariance `coupling[i, j] * cov[0]`; without, none.
    """

    num_nodes: int
    cov: Float[np.ndarray, "#nodes features *features"]
    coupling: Float[np.ndarray, "nodes nodes"] | None = None
    weight: Float[np.ndarray, "features width"] | None = None
    law: Law | None = None
    """None for a Gaussian."""
    mean: Float[np.ndarray, "nodes width"] | None = None
    """None for zero. Unlike `cov`, it has been multiplied by `weight`."""
    values: Float[np.ndarray, "nodes features"] | None = None
    """The features themselves, under a law that may be discrete."""

    @property
    def is_zero(self) -> bool:
        return not (self.cov.any() or self.law)

    @property
    def can_tie(self) -> bool:
        """An input takes some value with a positive probability, so rounding can decide a label."""
        variances = self.cov if self.cov.ndim == 2 else np.diagonal(self.cov, axis1=1, axis2=2)
        reaching = variances if self.weight is None else variances @ np.abs(self.weight)
        return self.values is not None or not reaching.all()

    def weighted(self, weight: Float[np.ndarray, "features width"]) -> "NoiseDistribution":
        return replace(self, weight=weight, mean=None if self.mean is None else self.mean @ weight)

    def only(self, rows: Int[np.ndarray, " rows"]) -> "NoiseDistribution":
        coupling = None if self.coupling is None else self.coupling[np.ix_(rows, rows)]
        cov = self.cov if len(self.cov) == 1 else self.cov[rows]
        mean, values = (None if each is None else each[rows] for each in (self.mean, self.values))
        law = self.law and self.law.only(rows)
        return NoiseDistribution(len(rows), cov, coupling, self.weight, law, mean, values)

    def blocks(self) -> Float[np.ndarray, "nodes width width"]:
        """Each node's covariance, before any coupling."""
        cov = self.weighted_cov()
        matrices = cov[:, None] * np.eye(cov.shape[1]) if cov.ndim == 2 else cov
        return np.broadcast_to(matrices, (self.num_nodes, *matrices.shape[1:]))

    def mean_std(self) -> float:
        """The standard deviation of an entry, averaged over nodes and channels."""
        return float(self._std(self.weighted_cov()).mean())

    def entry_std(self) -> Entries:
        """Before the weight."""
        return self._std(self.cov)

    def extremes(self, log_probability: float) -> tuple[Entries, Entries]:
        """Each entry, before the weight, lies between these but for that probability."""
        if self.law:
            return self.law.extremes(log_probability)
        reach = gaussian_tail(log_probability - np.log(2))[0] * self.entry_std()
        return -reach, reach

    def _std(self, cov: Float[np.ndarray, "#nodes width *width"]) -> Entries:
        scale = 1 if self.coupling is None else np.diag(self.coupling)[:, None]
        return np.sqrt(scale * (cov if cov.ndim == 2 else np.diagonal(cov, axis1=1, axis2=2)))

    def noisy(
        self, inputs: Float[np.ndarray, "nodes width"], rng: np.random.Generator, count: int
    ) -> Iterator[Float[np.ndarray, "nodes width"]]:
        """`inputs` plus each of `draws`.

        Discrete noise goes on the features before the weight, as in the model. Afterwards, deleting a
        row's last bit would leave a rounding error in place of zero, and that would break a tie.
        """
        if self.values is None or self.law is None:
            return (np.add(noise, inputs, out=noise) for noise in self.draws(rng, count))
        drawn = (self.values + self.law.change(rng, self.values.shape) for _ in range(count))
        return drawn if self.weight is None else (features @ self.weight for features in drawn)

    def noisy_batches(
        self, inputs: Float[np.ndarray, "nodes width"], rng: np.random.Generator, draws: int, batch: int
    ) -> Iterator[Float[np.ndarray, "nodes batch width"]]:
        """As `noisy`, `batch` at a time."""
        if self.values is None:
            return (inputs[:, None] + noise for noise in self.batches(rng, draws, batch))
        counts = (min(batch, draws - start) for start in range(0, draws, batch))
        return (np.stack(list(self.noisy(inputs, rng, count)), axis=1) for count in counts)

    def batches(
        self, rng: np.random.Generator, draws: int, batch: int
    ) -> Iterator[Float[np.ndarray, "nodes batch width"]]:
        """`draws` samples, `batch` at a time."""
        if self.law:
            for start in range(0, draws, batch):
                yield np.stack(list(self.draws(rng, min(batch, draws - start))), axis=1)
            return
        root = self.root(batch)
        for start in range(0, draws, batch):
            normal = rng.standard_normal((self.num_nodes, min(batch, draws - start), root.channels))
            noise = root(np.ascontiguousarray(normal.transpose(2, 0, 1)))
            yield np.ascontiguousarray(noise.transpose(1, 2, 0))

    def draws(self, rng: np.random.Generator, count: int) -> Iterator[Float[np.ndarray, "nodes width"]]:
        """Single samples, each in an array of its own."""
        from uamp._kernels.normals import fill_normal

        if self.law:
            mean = 0 if self.mean is None else self.mean
            for _ in range(count):
                drawn = self.law.draw(rng, (self.num_nodes, self.cov.shape[1]))
                yield mean + (drawn if self.weight is None else drawn @ self.weight)
            return
        if not self.cov.any():
            width = self.cov.shape[1] if self.weight is None else self.weight.shape[1]
            yield from (np.zeros((self.num_nodes, width)) for _ in range(count))
            return
        root = self.root(1)
        independent = root.node_root.ndim == 2 and root.coupling_root is None and root.weight is None
        for _ in range(count):
            normal = fill_normal(rng, np.empty((self.num_nodes, root.channels)))
            yield (
                np.multiply(normal, root.node_root, out=normal)
                if independent
                else root(normal.T[..., None])[..., 0].T
            )

    def times_cov(
        self, vectors: Float[np.ndarray, "count nodes width"]
    ) -> Float[np.ndarray, "count nodes width"]:
        """The product of the whole covariance with each."""
        cov = self.weighted_cov()
        product = vectors * cov if cov.ndim == 2 else (vectors.swapaxes(0, 1) @ cov).swapaxes(0, 1)
        return product if self.coupling is None else self.coupling @ product

    def root(self, batch: int) -> NoiseRoot:
        """A root of the covariance that suits `batch` draws at a time."""
        weight = self.weight
        # Weighting the covariance saves random numbers, but a block for each node can outgrow a batch.
        if weight is None or len(self.cov) * weight.shape[1] ** 2 <= self.num_nodes * batch * len(weight):
            cov, weight = self.weighted_cov(), None
        else:
            cov = self.cov
        node_root = np.sqrt(cov) if cov.ndim == 2 else root_with_ties(cov)
        coupling_root = None if self.coupling is None else np.linalg.cholesky(self.coupling)
        return NoiseRoot(node_root, coupling_root, weight)

    def weighted_cov(self) -> Float[np.ndarray, "#nodes width *width"]:
        """The covariance of the noise after it is multiplied by `weight`."""
        weight = self.weight
        if weight is None:
            return self.cov
        if self.cov.ndim == 3:
            return weight.T @ self.cov @ weight
        # A column at a time, because features x width x width can be far larger than the result.
        return np.stack([self.cov @ (column[:, None] * weight) for column in weight.T], axis=1)


def root_with_ties(cov: Float[np.ndarray, "*nodes width width"]) -> Float[np.ndarray, "*nodes width width"]:
    """R with `R R' = cov`, through the correlations, so that a large channel does not drown the others.

    A channel without noise gets none, and equal channels get the same. Eigenvectors leak 1e-8 of it.
    """
    variances = np.diagonal(cov, axis1=-2, axis2=-1)[..., None]
    first_equal = ((cov == variances) & (cov == variances.mT)).argmax(axis=-1, keepdims=True)
    std = np.sqrt(variances.clip(min=0))
    unit = np.where(std > 0, std, 1)
    return np.take_along_axis(symmetric_root(cov / unit / unit.mT), first_equal, axis=-2) * std
