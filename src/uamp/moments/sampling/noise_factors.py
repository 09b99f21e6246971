"""A field's noise as `weight` times a cheap factor, so that few random numbers make one draw."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from uamp._kernels.jit import compiled
from uamp._kernels.normals import fill_normal
from uamp._kernels.simd import SIMD_WIDTH, aligned_empty, horizontal_sum, load, splat, store
from uamp._kernels.sparse import Rows, multiply_any
from uamp.models.form.evaluation import aggregated
from uamp.noise.distribution import NoiseDistribution, root_with_ties

Batch = Float[np.ndarray, "rows batch width"]
Weight = Float[np.ndarray, "inputs outputs"]
Gradients = Float[np.ndarray, "pairs classes width"]
Indices = Int[np.ndarray, " pairs"]
Grouped = tuple[Indices, Gradients]
"""Where each target's gradients start, and those of all targets."""

NARROW = 32  # Channels. Up to here it takes several draws or classes side by side to fill the vectors.
SPARSE_BELOW = 0.2  # The share of noisy entries below which a sparse product beats BLAS.
NORMAL_COST = 30  # One random number takes as long as so many multiply-adds of BLAS.


class RowScaling:
    """Scales each row's channels, for all its draws or classes. NumPy is slow to broadcast over a few."""

    def __init__(self, factors: Float[np.ndarray, "#rows width"], copies: int, dtype: type) -> None:
        self.factors: np.ndarray = np.tile(
            factors.astype(dtype, "C"), copies if factors.shape[1] <= NARROW else 1
        )

    def __call__(
        self, x: Float[np.ndarray, "count copies width"], rows: Int[np.ndarray, " count"]
    ) -> Float[np.ndarray, "count copies width"]:
        """`x * factors[rows, None]`."""
        out, flat = aligned_empty(*x.shape, dtype=x.dtype), (len(x), x.shape[1] * x.shape[2])
        _scale(x.reshape(flat), self.factors, rows, out.reshape(flat))
        return out


@compiled
def _scale(
    x: Float[np.ndarray, "count entries"],
    factors: Float[np.ndarray, "#rows period"],
    rows: Int[np.ndarray, " count"],
    out: Float[np.ndarray, "count entries"],
) -> None:
    period = factors.shape[1]
    for i in range(len(x)):
        row = min(rows[i], len(factors) - 1)
        for first in range(0, x.shape[1], period):
            if period < SIMD_WIDTH:
                for k in range(period):
                    out[i, first + k] = x[i, first + k] * factors[row, k]
            else:
                for start in range(0, period, SIMD_WIDTH):
                    k = min(start, period - SIMD_WIDTH)
                    store(out, i, first + k, load(x, i, first + k) * load(factors, row, k))


class Factor(ABC):
    """Each node's own matrix R. The node's noise is R times independent standard numbers."""

    nodes: int
    width: int
    cost: float
    """Of one node's draw, in multiply-adds of BLAS."""
    product_cost: float
    """Of `transposed_times`, for one pair and class."""
    target_cost: float = 0
    """Of `transposed_times`, for one target and class, whatever its pairs."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, batch: int) -> Batch: ...

    def transposed_times(self, starts: Indices, rows: Indices, gradients: Gradients) -> Grouped:
        """`R' g` for each pair's node. A pair may become several, so the targets' starts may change."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class FactoredNoise:
    factor: Factor
    weight: Weight | None

    @classmethod
    def of(cls, noise: NoiseDistribution, dtype: type) -> "FactoredNoise":
        cov, weight, nodes = noise.cov, noise.weight, noise.num_nodes
        factor: Factor
        if noise.law:
            factor = _Drawn(noise, dtype)
        elif len(cov) == 1 and (weight is not None or cov.ndim == 3):
            shared = (
                (weight.T * cov) @ weight if cov.ndim == 2 and weight is not None else noise.weighted_cov()[0]
            )
            factor, weight = _Diagonal(nodes, np.ones((1, len(shared)), dtype)), root_with_ties(shared).T
        elif cov.ndim == 3:
            factor = _Blocks(root_with_ties(cov).mT.astype(dtype, "C"))
        elif weight is not None and np.count_nonzero(cov) < SPARSE_BELOW * cov.size:
            factor, weight = _SparseEntries(sparse.csr_array(cov).sqrt(), weight.astype(dtype, "C")), None
        else:
            factor = _Diagonal(nodes, np.sqrt(cov).astype(dtype))
        return cls(factor if noise.coupling is None else _Coupled(factor, noise.coupling, dtype), weight)


class _Diagonal(Factor):
    def __init__(self, nodes: int, std: Float[np.ndarray, "#nodes width"]) -> None:
        self.nodes = nodes
        self.width = std.shape[1]
        self._dtype = std.dtype.type
        self._ones = (std == 1).all()
        self.cost, self.product_cost = NORMAL_COST * self.width, 10 * self.width
        self._scaling = cache(lambda copies: RowScaling(std, copies, self._dtype))

    def draw(self, rng: np.random.Generator, batch: int) -> Batch:
        normal = fill_normal(rng, aligned_empty(self.nodes, batch, self.width, dtype=self._dtype))
        if not self._ones:  # In place, because fresh memory costs more than the product.
            factors = self._scaling(batch).factors
            np.multiply(flat := normal.reshape(self.nodes, -1, factors.shape[1]), factors[:, None], out=flat)
        return normal

    def transposed_times(self, starts: Indices, rows: Indices, gradients: Gradients) -> Grouped:
        return starts, gradients if self._ones else self._scaling(gradients.shape[1])(gradients, rows)


class _Blocks(Factor):
    def __init__(self, roots: Float[np.ndarray, "nodes width width"]) -> None:
        self.nodes, self.width, self._roots = len(roots), roots.shape[1], roots
        self.product_cost = 10 * self.width**2
        self.cost = NORMAL_COST * self.width + self.product_cost

    def draw(self, rng: np.random.Generator, batch: int) -> Batch:
        return fill_normal(rng, np.empty((self.nodes, batch, self.width), self._roots.dtype)) @ self._roots

    def transposed_times(self, starts: Indices, rows: Indices, gradients: Gradients) -> Grouped:
        # Gathered all at once, the roots would be `width / classes` times as large as the gradients.
        step = max(1, len(rows) // self.width)
        for part in (slice(first, first + step) for first in range(0, len(rows), step)):
            gradients[part] = gradients[part] @ self._roots[rows[part]].mT
        return starts, gradients


class _SparseEntries(Factor):
    """Few entries are noisy, as with relative noise on a bag of words. Each brings its row of the weight."""

    def __init__(self, std: sparse.csr_array, weight: Weight) -> None:
        self.nodes, self.width = std.shape[0], weight.shape[1]
        self._std, self._weight = Rows.of(std, weight.dtype), weight
        self.product_cost = 3 * self.width * std.nnz / self.nodes
        self.cost = self.product_cost + NORMAL_COST * std.nnz / self.nodes

    def draw(self, rng: np.random.Generator, batch: int) -> Batch:
        std, out = self._std, aligned_empty(batch, self.nodes, self.width, dtype=self._weight.dtype)
        for values, draw in zip(
            fill_normal(rng, np.empty((batch, len(std.values)), out.dtype)), out, strict=True
        ):
            multiply_any(std._replace(values=values * std.values), self._weight, draw)
        return np.ascontiguousarray(out.swapaxes(0, 1))

    def transposed_times(self, starts: Indices, rows: Indices, gradients: Gradients) -> Grouped:
        counts = self._std.starts[rows + 1] - self._std.starts[rows]
        ends = np.concatenate([[0], counts.cumsum(dtype=np.int64)])
        out = np.empty((ends[-1], gradients.shape[1]), gradients.dtype)
        _entry_products(self._std, self._weight, rows, gradients.reshape(-1, self.width), out)
        return ends[starts], out[..., None]


@compiled
def _entry_products(
    std: Rows,
    weight: Weight,
    rows: Indices,
    gradients: Float[np.ndarray, "pairs*classes width"],
    out: Float[np.ndarray, "entries classes"],
) -> None:
    classes, width, found = out.shape[1], weight.shape[1], 0
    in_vectors = width - width % SIMD_WIDTH
    for pair, row in enumerate(rows):
        for entry in range(std.starts[row], std.starts[row + 1]):
            feature = std.columns[entry]
            for c in range(classes):
                total = splat(out.dtype.type(0))
                for k in range(0, in_vectors, SIMD_WIDTH):
                    total += load(weight, feature, k) * load(gradients, pair * classes + c, k)
                product = horizontal_sum(total)
                for k in range(in_vectors, width):
                    product += weight[feature, k] * gradients[pair * classes + c, k]
                out[found, c] = std.values[entry] * product
            found += 1


class _Coupled(Factor):
    """Another factor's noise, mixed between the nodes. Every node then reaches every target."""

    def __init__(self, own: Factor, coupling: Float[np.ndarray, "nodes nodes"], dtype: type) -> None:
        self.nodes, self.width, self._own = own.nodes, own.width, own
        self._root: np.ndarray = np.linalg.cholesky(coupling).astype(dtype)
        self.cost, self.product_cost = own.cost + own.nodes * own.width, own.product_cost
        self.target_cost = own.nodes * self.cost

    def draw(self, rng: np.random.Generator, batch: int) -> Batch:
        return aggregated(self._root, self._own.draw(rng, batch))

    def transposed_times(self, starts: Indices, rows: Indices, gradients: Gradients) -> Grouped:
        targets = np.arange(len(starts) - 1)
        dense = np.zeros((self.nodes, len(targets), *gradients.shape[1:]), gradients.dtype)
        dense[rows, targets.repeat(np.diff(starts))] = gradients
        mixed = aggregated(self._root.T, dense).swapaxes(0, 1).reshape(-1, *gradients.shape[1:])
        all_rows = np.tile(np.arange(self.nodes), len(targets))
        return self._own.transposed_times(
            np.arange(len(starts)) * self.nodes, all_rows, np.ascontiguousarray(mixed)
        )


class _Drawn(Factor):
    """Noise that is not Gaussian. The linear part takes the factor of a Gaussian with its covariance."""

    def __init__(self, noise: NoiseDistribution, dtype: type) -> None:
        assert noise.law
        self.nodes, self.width, self._law, self._dtype = noise.num_nodes, noise.cov.shape[1], noise.law, dtype
        self.cost = 12 * NORMAL_COST * self.width

    def draw(self, rng: np.random.Generator, batch: int) -> Batch:
        out = aligned_empty(self.nodes, batch, self.width, dtype=self._dtype)
        for draw in range(batch):
            out[:, draw] = self._law.draw(rng, (self.nodes, self.width))
        return out
