"""Models of width 256 on Cora's raw features, trained in PyTorch Geometric and kept on disk."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from _nonlinear import fit
from _zoo import Net, pyg
from uamp.graphs.dataset import Dataset

WIDTH = 256


def trained(kind: str, convolutions: int, data: Dataset, folder: Path) -> nn.Module:
    torch.manual_seed(0)
    net, path = _untrained(kind, convolutions, data), folder / f"{kind}-{convolutions}.safetensors"
    if not path.exists():
        fit(net, *tensors(data), torch.tensor(data.labels), torch.rand(len(data.labels)) < 0.25)
        folder.mkdir(parents=True, exist_ok=True)
        save_file(net.state_dict(), path)
    net.load_state_dict(load_file(path))
    return net.eval()


def tensors(data: Dataset) -> tuple[Tensor, Tensor]:
    return torch.tensor(data.features).float(), torch.tensor(data.graph.edges.T)


def _untrained(kind: str, convolutions: int, data: Dataset) -> nn.Module:
    features, classes = data.features.shape[1], data.num_classes
    if kind != "residual":
        stack = {"gcn": pyg.GCN, "sage": pyg.GraphSAGE}[kind]
        return stack(features, WIDTH, convolutions, classes, dropout=0.5)
    convs = nn.ModuleList(pyg.GCNConv(WIDTH, WIDTH) for _ in range(convolutions))
    return Net(_residual, first=nn.Linear(features, WIDTH), convs=convs, last=nn.Linear(WIDTH, classes))


def _residual(net: Any, x: Tensor, edges: Tensor) -> Tensor:
    h = net.first(x)
    for conv in net.convs:
        h = h + F.dropout(conv(h, edges).relu(), training=net.training)
    return net.last(h)
