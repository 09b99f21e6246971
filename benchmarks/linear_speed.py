"""Time `linear` against Cohen's 10,000 samples on all nodes of a model of the workflow, in the same run."""

from functools import partial

import numpy as np

import uamp
from _common import options, timings, workflow_model
from uamp.noise.kinds import whole_distribution

ROUNDS = 7


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--dataset", default="cora")
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--activation", default="relu")
    given = parser.parse_args()
    model, data, noise = workflow_model(given.dataset, given.layers, given.activation, given.mirror)
    sigma = whole_distribution(noise, data.graph, data.features).mean_std()
    methods = {
        "linear": partial(uamp.certify, model, data.graph, data.features, noise),
        "smoothing": partial(uamp.smooth, model, data.graph, data.features, sigma=sigma),
    }
    print(f"{given.dataset}, {given.layers} layers, {given.activation}, {data.graph.num_nodes:,} nodes")
    for name, work in methods.items():
        certificate, first_call = timings(work, 1)
        print(f"  {name:9}  first call {first_call:.2f} s, mean radius {certificate.radius.mean():.3f}")
    # In turns, so that a change in the machine's speed reaches both.
    rounds = np.array([[timings(work, 1)[1] for work in methods.values()] for _ in range(ROUNDS)])
    (linear, smoothing), ratios = np.median(rounds, axis=0), rounds[:, 1] / rounds[:, 0]
    print(f"  median of {ROUNDS}: linear {linear:.2f} s, smoothing {smoothing:.2f} s")
    print(f"  smoothing over linear: {np.median(ratios):.2f}, from {ratios.min():.2f} to {ratios.max():.2f}")


if __name__ == "__main__":
    main()
