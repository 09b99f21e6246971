"""Plain float32 sampling as one would write it without uamp, through SciPy or through PyTorch."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from scipy import sparse

from uamp.noise.distribution import NoiseDistribution

BATCHES = (1, 4, 16, 64, 256)
MOST_BATCH_BYTES = 1e8
TRIAL_SECONDS = 0.1


class Architecture(NamedTuple):
    """ReLU layers. A weight has the shape (in, out), and GraphSAGE's has its own term's beside it."""

    kind: str
    operator: sparse.csr_array
    layers: list[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class PlainSampler:
    architecture: Architecture
    features: Float[np.ndarray, "nodes features"]
    noise: NoiseDistribution
    library: str
    batch: int
    covariances: bool = True
    """Otherwise it sums only the variances, which costs next to nothing beside the draw."""

    def run(self, draws: int) -> tuple[float, Float[np.ndarray, "nodes classes"]]:
        """The seconds for a multiple of `batch` draws, and the standard deviations.

        It sums each node's whole covariance, as uamp does. Setting up is not timed, because scaling the time
        to more draws would multiply it.
        """
        array, normal, operator, relu = self._torch() if self.library == "PyTorch" else self._scipy()
        layers = [(array(weight), array(bias)) for weight, bias in self.architecture.layers]
        mean, noisy = array(self.features)[:, None], self._noise(array)
        # Without a centre, float32 sums of squares would lose the variance.
        centre = _logits(self.architecture.kind, operator, layers, mean, relu)
        total = products = 0
        ones, start = array(np.ones(self.batch)), time.perf_counter()
        for _ in range(draws // self.batch):
            x = noisy(normal((len(mean), self.batch, mean.shape[2])))
            x += mean
            y = _logits(self.architecture.kind, operator, layers, x, relu) - centre
            total, products = total + ones @ y, products + (y.mT @ y if self.covariances else ones @ (y * y))
        seconds = time.perf_counter() - start
        squares = np.einsum("ncc->nc" if self.covariances else "nc->nc", np.asarray(products))
        return seconds, np.sqrt((squares - np.asarray(total) ** 2 / draws).clip(min=0) / (draws - 1))

    def _noise(self, array: Callable[[np.ndarray], Any]) -> Callable[[Any], Any]:
        root = self.noise.root(self.batch)
        scale = array(root.node_root)
        coupling = None if root.coupling_root is None else array(root.coupling_root)

        def noisy(x: Any) -> Any:
            if scale.ndim == 2:
                x *= scale[:, None]
                return x
            x = x @ (scale[0] if len(scale) == 1 else scale)
            return x if coupling is None else (coupling @ x.reshape(len(x), -1)).reshape(x.shape)

        return noisy

    def _scipy(self) -> tuple[Any, ...]:
        rng = np.random.Generator(np.random.SFC64(0))
        return (
            lambda x: np.ascontiguousarray(x, np.float32),
            lambda shape: rng.standard_normal(shape, np.float32),
            self.architecture.operator.astype(np.float32),
            lambda x: np.maximum(x, 0, out=x),
        )

    def _torch(self) -> tuple[Any, ...]:
        torch.manual_seed(0)
        matrix = self.architecture.operator.sorted_indices().astype(np.float32)
        parts = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data
        with warnings.catch_warnings(action="ignore"):
            starts, columns, values = map(torch.tensor, parts)
            operator = torch.sparse_csr_tensor(starts, columns, values, matrix.shape)
        return lambda x: torch.tensor(np.ascontiguousarray(x, np.float32)), torch.randn, operator, torch.relu_


def _logits(
    kind: str, operator: Any, layers: list[tuple[Any, Any]], x: Any, relu: Callable[[Any], Any]
) -> Any:
    def hop(x: Any) -> Any:
        return (operator @ x.reshape(len(x), -1)).reshape(x.shape)

    def times(x: Any, weight: Any) -> Any:
        return (x.reshape(-1, len(weight)) @ weight).reshape(*x.shape[:2], -1)

    for index, (weight, bias) in enumerate(layers):
        last = index == len(layers) - 1
        if kind == "sage":
            both = times(x, weight)
            y = hop(both[..., : len(bias)])
            y += both[..., len(bias) :]
        elif kind == "residual" and (last or index == 0):
            y = times(x, weight)
        else:
            y = hop(times(x, weight)) if len(bias) < len(weight) else times(hop(x), weight)
        y += bias
        if not last and (kind != "residual" or index):
            relu(y)
            if kind == "residual":
                y += x
        x = y
    return x


def fastest(
    architecture: Architecture, features: np.ndarray, noise: NoiseDistribution
) -> tuple[PlainSampler, float]:
    """The best of both libraries at all batch sizes, and its seconds for a draw in a short trial."""
    batches = [batch for batch in BATCHES if 4 * batch * features.size <= MOST_BATCH_BYTES]
    samplers = [
        PlainSampler(architecture, features, noise, library, batch)
        for library in ("SciPy", "PyTorch")
        for batch in batches
    ]
    return min(((each, _trial(each)) for each in samplers), key=lambda pair: pair[1])


def _trial(sampler: PlainSampler) -> float:
    draws = max(4, sampler.batch)
    while (seconds := sampler.run(draws)[0]) < TRIAL_SECONDS / 2:
        draws *= 2
    return seconds / draws
