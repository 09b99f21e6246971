"""How close the two proofs come to the attack without noise, and to its ceiling under noise."""

from functools import partial

import numpy as np

import uamp
from _common import options, timings, workflow_files, workflow_model
from uamp.datasets.splits import sample_nodes
from uamp.io.artifacts import load_arrays


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--dataset", default="cora")
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--nodes", type=int, default=50, help="a sample of the test nodes that are right")
    parser.add_argument("--only-noiseless", action="store_true")
    parser.add_argument("--max-units", type=int, default=uamp.Quadratic.max_units)
    given = parser.parse_args()
    model, data, noise = workflow_model(given.dataset, given.layers, "relu", given.mirror)
    (split,) = workflow_files([f"{given.dataset}/split.npz"], given.mirror)
    method = uamp.Quadratic(max_units=given.max_units)
    problem = model, data.graph, data.features
    right = model(data.graph, data.features).argmax(axis=1) == data.labels
    nodes = sample_nodes(right & ~load_arrays(split)["training"], given.nodes, seed=0)
    for name, added in [("without noise", None), ("with noise", noise)][: 2 - given.only_noiseless]:
        limit = uamp.attack(*problem, noise=added, nodes=nodes).radius
        certify = partial(uamp.certify, *problem, added or uamp.IndependentNoise(0))
        linear = certify(nodes=nodes).radius
        timed = [timings(partial(certify, method=method, nodes=[node]), 1) for node in nodes]
        quadratic, seconds = np.concatenate([each.radius for each, _ in timed]), [each for _, each in timed]
        usable = (limit > 0) & np.isfinite(limit)
        shares = [np.median(radius[usable] / limit[usable]) for radius in (linear, quadratic)]
        print(
            f"{given.dataset}, {given.layers} layers, {name}, {usable.sum()} nodes: "
            f"linear {shares[0]:.3f}, quadratic {shares[1]:.3f}, "
            f"better on {np.mean(quadratic > linear):.0%}; "
            f"seconds: median {np.median(seconds):.2f}, mean {np.mean(seconds):.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
