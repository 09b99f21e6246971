"""What the library is measured against."""

import numpy as np
from jaxtyping import Float

from _common import timings
from uamp.graphs.dataset import Dataset
from uamp.models.architectures.layers import Network

DRAWS, BATCH = 10_000, 100

NodeCov = Float[np.ndarray, "nodes classes classes"]


def scipy_sampling(model: Network, data: Dataset, std: Float[np.ndarray, "nodes features"]) -> NodeCov:
    """What one would write without this library: float32 batches, S applied on the narrower side."""
    operator = model.operator(data.graph).astype(np.float32)
    layers = [(layer.weight.astype(np.float32), layer.bias.astype(np.float32)) for layer in model.layers]
    mean, scale = data.features.astype(np.float32)[:, None], std.astype(np.float32)[:, None]
    nodes, features = data.features.shape
    rng = np.random.default_rng(0)
    classes = model.num_classes
    total, products = np.zeros((nodes, 1, classes)), np.zeros((nodes, classes, classes))
    for _ in range(DRAWS // BATCH):
        x = mean + scale * rng.standard_normal((nodes, BATCH, features), np.float32)
        for index, (weight, bias) in enumerate(layers):
            inputs, outputs = weight.shape
            x = np.maximum(x, 0) if index else x
            if outputs < inputs:
                x = operator @ (x.reshape(-1, inputs) @ weight).reshape(nodes, -1)
            else:
                x = (operator @ x.reshape(nodes, -1)).reshape(-1, inputs) @ weight
            x = x.reshape(nodes, BATCH, outputs) + bias
        total += np.ones((1, BATCH), np.float32) @ x
        products += x.mT @ x
    return (products - total.mT @ total / DRAWS) / (DRAWS - 1)


def kronecker_ptpe(model: Network, data: Dataset, std: Float[np.ndarray, "nodes features"]) -> NodeCov:
    """The paper's form: one dense matrix for all nodes and channels, and `S kron W'` for a layer."""
    operator, nodes = model.operator(data.graph).toarray(), len(std)
    mean, cov = data.features.ravel(), np.diag(std.ravel() ** 2)
    for layer in model.layers:
        linear = np.kron(operator, layer.weight.T)
        mean, cov = linear @ mean + np.tile(layer.bias, nodes), linear @ cov @ linear.T
        if layer.activation:
            mean, slope, curvature = layer.activation.expected(mean, np.diag(cov))
            cov = np.outer(slope, slope) * cov + (curvature[:, None] * cov) * (curvature * cov) / 2
    return np.einsum("icid->icd", cov.reshape(nodes, model.num_classes, nodes, -1))


def gemm_rate() -> float:
    """Billions of float64 multiply-adds a second in a large dense product: no kernel can do more."""
    matrix = np.random.default_rng(0).random((2000, 2000))
    return 2000**3 / timings(lambda: matrix @ matrix, 5)[1] / 1e9
