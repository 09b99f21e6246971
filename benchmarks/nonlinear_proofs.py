"""How close `linear` comes to the attack through attention, LayerNorm and a maximum: in L2, without noise."""

import time
from pathlib import Path

import numpy as np
import torch

import uamp
from _common import options, workflow_files
from _nonlinear import MODELS, trained
from uamp.datasets.splits import sample_nodes


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--dataset", default="cora")
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    parser.add_argument("--nodes", type=int, default=40, help="a sample of the test nodes that are right")
    parser.add_argument("--cache", type=Path, default=Path("results/speed/models"))
    parser.add_argument("--without-hub", action="store_true", help="do not time the node with the most edges")
    given = parser.parse_args()
    (dataset,) = workflow_files([f"{given.dataset}/raw.npz"], given.mirror)
    for name in given.models:
        net, x, edges, labels, training = trained(name, dataset, given.cache)
        model = uamp.from_torch(net, x, edges)
        problem = model, model.graph, x.numpy()
        with torch.no_grad():
            nodes = sample_nodes(
                ((net(x, edges).argmax(1) == labels) & ~training).numpy(), given.nodes, seed=0
            )
        attack, proofs = uamp.attack(*problem, nodes=nodes), []
        hub = [] if given.without_hub else [int(edges[1].bincount().argmax())]
        for node in [nodes[-1], *nodes, *hub]:  # The first loads the kernels.
            start = time.process_time()
            radius = uamp.certify(*problem, uamp.IndependentNoise(0), nodes=[node]).radius[0]
            proofs.append((radius, time.process_time() - start))
        radii, seconds = np.transpose(proofs[1 : 1 + len(nodes)])
        low, median, high = np.quantile(radii / attack.radius, [0.25, 0.5, 0.75])
        print(
            f"{name}: {median:.3f} of the attack's radius ({low:.2f} to {high:.2f}, "
            f"at most {np.max(radii / attack.radius):.2f}); seconds: median {np.median(seconds):.2f}, "
            f"mean {seconds.mean():.2f}" + f", the largest hub {proofs[-1][1]:.1f}" * len(hub),
            flush=True,
        )


if __name__ == "__main__":
    main()
