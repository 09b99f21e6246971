"""`linear` and the attack on a few nodes of the wide GCNs."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import uamp
from _common import measured, workflow_files
from _wide import trained
from uamp.io.stored_data import load_dataset

NODES = 20


def proof_rows(mirror: str, out: Path) -> Iterator[dict[str, Any]]:
    raw = Path("results/cora/raw.npz")
    data = load_dataset(raw if raw.exists() else workflow_files(["cora/raw.npz"], mirror)[0])
    nodes = np.random.default_rng(0).choice(data.graph.num_nodes, NODES, replace=False)
    for convolutions in (2, 3):
        net: Any = trained("gcn", convolutions, data, out / "models")
        layers = [(conv.lin.weight.detach().numpy().T, conv.bias.detach().numpy()) for conv in net.convs]
        problem = uamp.GCN.from_weights(layers), data.graph, data.features
        methods: dict[str, Any] = {
            "linear": partial(uamp.certify, *problem, uamp.IndependentNoise(0.05)),
            "attack": partial(uamp.attack, *problem),
        }
        for name, work in methods.items():
            work(nodes=nodes[:1])  # Loads the kernels.
            run = measured(partial(work, nodes=nodes))
            yield {
                "convolutions": convolutions,
                "method": name,
                "seconds": run.seconds,
                "process_gb": run.peak_gb,
                "mean_radius": run.result.radius.mean(),
            }
