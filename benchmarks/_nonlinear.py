"""Two-layer models with attention, LayerNorm or a maximum, trained on Cora's raw features."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from _zoo import Net, pyg
from uamp.io.stored_data import load_dataset

WIDTH, HEADS, TRAINING_SHARE = 64, 8, 0.25


class Trained(NamedTuple):
    net: nn.Module
    x: Tensor
    edges: Tensor
    labels: Tensor
    training: Tensor
    """True for the nodes whose labels it was trained on."""


def two_layers(first: nn.Module, between: nn.Module, second: nn.Module) -> Net:
    def forward(net: Any, x: Tensor, edges: Tensor) -> Tensor:
        return net.second(F.dropout(net.between(net.first(x, edges)), training=net.training), edges)

    return Net(forward, first=first, between=between, second=second)


def attending(layer: type) -> Callable[[int, int], nn.Module]:
    return lambda i, o: two_layers(layer(i, WIDTH // HEADS, HEADS), nn.ELU(), layer(WIDTH, o))


def residual_blocks(features: int, classes: int) -> Net:
    def forward(net: Any, x: Tensor, edges: Tensor) -> Tensor:
        h = net.first(x)
        for norm, conv in zip(net.norms, net.convs, strict=True):
            h = h + F.dropout(conv(norm(h), edges).relu(), training=net.training)
        return net.last(h)

    return Net(
        forward,
        first=nn.Linear(features, WIDTH),
        norms=nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2)),
        convs=nn.ModuleList(pyg.GCNConv(WIDTH, WIDTH) for _ in range(2)),
        last=nn.Linear(WIDTH, classes),
    )


# Each is built from the numbers of features and of classes.
MODELS: dict[str, Callable[[int, int], nn.Module]] = {
    "gat": attending(pyg.GATConv),
    "layernorm": lambda i, o: two_layers(
        pyg.GCNConv(i, WIDTH), nn.Sequential(nn.LayerNorm(WIDTH), nn.ReLU()), pyg.GCNConv(WIDTH, o)
    ),
    "max": lambda i, o: two_layers(pyg.GCNConv(i, WIDTH), nn.ReLU(), pyg.SAGEConv(WIDTH, o, "max")),
    "residual": residual_blocks,
    "gatv2": attending(pyg.GATv2Conv),
    "transformer": attending(pyg.TransformerConv),
}


def fit(net: nn.Module, x: Tensor, edges: Tensor, labels: Tensor, training: Tensor) -> None:
    optimiser = torch.optim.Adam(net.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(100):
        optimiser.zero_grad()
        F.cross_entropy(net(x, edges)[training], labels[training]).backward()
        optimiser.step()
    net.eval()


def tensors(dataset: Path) -> tuple[Tensor, Tensor, Tensor]:
    """The features, the edges and the labels."""
    data = load_dataset(dataset)
    return torch.tensor(data.features).float(), torch.tensor(data.graph.edges.T), torch.tensor(data.labels)


def trained(name: str, dataset: Path, cache: Path, seed: int = 0) -> Trained:
    """`dataset` is the workflow's `cora/raw.npz`, or another like it. The weights are kept in `cache`."""
    x, edges, labels = tensors(dataset)
    torch.manual_seed(seed)
    training, net = torch.rand(len(x)) < TRAINING_SHARE, MODELS[name](x.shape[1], int(labels.max()) + 1)
    if (stored := cache / f"{dataset.parent.name}-{name}-{seed}.pt").exists():
        net.load_state_dict(torch.load(stored, weights_only=True))
    else:
        fit(net, x, edges, labels, training)
        cache.mkdir(parents=True, exist_ok=True)
        torch.save(net.state_dict(), stored)
    return Trained(net.eval(), x, edges, labels, training)
