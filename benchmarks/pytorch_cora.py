"""Three models, trained on Cora in PyTorch Geometric: from the module to error bars, radii and a report."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import uamp
from _common import measured, options, workflow_files
from _nonlinear import TRAINING_SHARE, fit, tensors
from _zoo import Net, pyg

STD, CHECKED_DRAWS, ATTACKED_NODES = 0.02, 500, 10


def models(features: int, hidden: int, classes: int) -> dict[str, nn.Module]:
    def residual(net: Any, x: Tensor, edges: Tensor) -> Tensor:
        h = net.first(x)
        for conv, norm in zip(net.convs, net.norms, strict=True):
            h = h + F.dropout(norm(conv(h, edges)).relu(), training=net.training)
        return net.last(h)

    parts = {
        "first": nn.Linear(features, hidden),
        "convs": nn.ModuleList(pyg.GCNConv(hidden, hidden) for _ in range(2)),
        "norms": nn.ModuleList(nn.BatchNorm1d(hidden) for _ in range(2)),
        "last": nn.Linear(hidden, classes),
    }
    return {
        "GraphSAGE": pyg.GraphSAGE(features, hidden, 2, classes, dropout=0.5),
        "residual GCN with BatchNorm": Net(residual, **parts),
        "GAT": pyg.GAT(features, hidden, 2, classes, heads=4, dropout=0.5),
    }


def analyse(net: nn.Module, x: Tensor, edges: Tensor, labels: Tensor, page: Path) -> None:
    imported, noise = (
        measured(partial(uamp.from_torch, net, x, edges), trimmed=True),
        uamp.IndependentNoise(STD),
    )
    problem = imported.result, imported.result.graph, x
    moments = measured(partial(uamp.propagate, *problem, noise, method="auto"))
    if imported.result.form.beyond_activations:
        radii = measured(partial(uamp.smooth, *problem, sigma=STD, draws=1000))
    else:
        radii = measured(partial(uamp.certify, *problem, noise))
    table = uamp.node_table(*problem, moments.result, radii.result)
    found = measured(partial(uamp.attack, *problem, nodes=np.arange(ATTACKED_NODES)))
    written = measured(partial(uamp.report, *problem, noise, page, labels=labels))
    with torch.no_grad():
        std = np.std(
            [net(x + STD * torch.randn_like(x), edges).numpy() for _ in range(CHECKED_DRAWS)], axis=0, ddof=1
        )
    error = np.linalg.norm(np.sqrt(moments.result.variance) - std) / np.linalg.norm(std)
    shares = table["radius"][:ATTACKED_NODES] / found.result.radius
    print(
        f"  import {imported.seconds:.1f} s, {imported.added_gb:.2f} GB\n"
        f"  {moments.result.method} {moments.seconds:.1f} s; std {error:.1%} off PyTorch's draws\n"
        f"  {radii.result.method} {radii.seconds:.1f} s; median radius {table['radius'].median():.3g}\n"
        f"  attack on {ATTACKED_NODES} nodes {found.seconds:.1f} s; "
        f"radius over the attack's {np.median(shares):.2f}\n"
        f"  report {written.seconds:.0f} s, {page.stat().st_size / 1e6:.1f} MB, in {page}",
        flush=True,
    )


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--hidden", type=int, default=16)
    given = parser.parse_args()
    x, edges, labels = tensors(*workflow_files(["cora/raw.npz"], given.mirror))
    torch.manual_seed(0)
    training = torch.rand(len(x)) < TRAINING_SHARE
    for name, net in models(x.shape[1], given.hidden, int(labels.max()) + 1).items():
        fit(net, x, edges, labels, training)
        print(f"{name}: test accuracy {(net(x, edges).argmax(1) == labels)[~training].float().mean():.3f}")
        page = Path("results/speed", f"{name.split()[0].lower()}-{given.hidden}.html")
        analyse(net, x, edges, torch.where(training, -1, labels), page)


if __name__ == "__main__":
    main()
