"""How close `sampled` and `linear` come to the ceiling under noise, and what `sampled` costs."""

import time
from functools import partial

import numpy as np

import uamp
from _common import options, workflow_files, workflow_model
from uamp.datasets.splits import sample_nodes
from uamp.io.artifacts import load_arrays


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--dataset", default="chameleon")
    parser.add_argument("--nodes", type=int, default=30, help="a sample of the test nodes that are right")
    parser.add_argument("--draws", type=int, default=uamp.Sampled.draws)
    given = parser.parse_args()
    model, data, noise = workflow_model(given.dataset, 2, "relu", given.mirror)
    (split,) = workflow_files([f"{given.dataset}/split.npz"], given.mirror)
    problem = model, data.graph, data.features
    right = model(data.graph, data.features).argmax(axis=1) == data.labels
    nodes = sample_nodes(right & ~load_arrays(split)["training"], given.nodes, seed=0)
    ceiling = uamp.attack(*problem, noise=noise, nodes=nodes).radius
    nodes, ceiling = nodes[ceiling > 0], ceiling[ceiling > 0]
    certify = partial(uamp.certify, *problem, nodes=nodes)
    linear = certify(noise).radius
    times = [time.process_time()]
    certify(uamp.IndependentNoise(0))
    times.append(time.process_time())
    sampled = certify(noise, method=uamp.Sampled(draws=given.draws)).radius
    noiseless, drawn = np.diff([*times, time.process_time()])
    print(
        f"{given.dataset}, {len(nodes)} nodes, over the ceiling: linear {np.median(linear / ceiling):.3f}, "
        f"sampled {np.median(sampled / ceiling):.3f} (at most {np.max(sampled / ceiling):.2f}); "
        f"{drawn:.0f} s, or {drawn / noiseless:.0f} proofs without noise"
    )


if __name__ == "__main__":
    main()
