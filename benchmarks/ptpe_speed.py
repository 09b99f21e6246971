"""Time `ptpe` against plain SciPy sampling on one of the workflow's ReLU models, in the same run."""

import numpy as np
from jaxtyping import Float

import uamp
from _common import model_options, timings, workflow_model
from uamp.data.dataset import Dataset
from uamp.models.network import Network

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


def main() -> None:
    options = model_options(__doc__).parse_args()
    model, data, noise = workflow_model(options, "relu")
    assert isinstance(noise, uamp.IndependentNoise)

    def ptpe() -> NodeCov:
        return uamp.propagate(model, data.graph, data.features, noise, method="ptpe").node_cov

    _, first_call = timings(ptpe, 1)
    ours, ptpe_seconds = timings(ptpe, 9)
    sampled, sampling_seconds = timings(lambda: scipy_sampling(model, data, noise.std), 3)
    print(f"{options.dataset}, {options.layers} layers, ReLU")
    print(f"  ptpe, first call (imports and loads or compiles the kernels)  {first_call:7.3f} s")
    print(f"  ptpe, planning included (median of 9)                         {ptpe_seconds:7.3f} s")
    print(f"  SciPy, {DRAWS:,} samples (median of 3)                           {sampling_seconds:7.3f} s")
    print(f"  speed-up {sampling_seconds / ptpe_seconds:.1f}")
    print(f"  the covariances differ by {np.linalg.norm(ours - sampled) / np.linalg.norm(sampled):.1%}")


if __name__ == "__main__":
    main()
