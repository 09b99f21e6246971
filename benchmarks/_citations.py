"""A generated graph like ogbn-arxiv, models trained for it, and the time of one plain draw."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch_geometric.nn import GCNConv

import uamp
from _plain import Architecture, PlainSampler
from uamp.graphs.dataset import Dataset
from uamp.models.model import Model
from uamp.noise.kinds import whole_distribution

NODES, FEATURES, CLASSES = 169_000, 128, 40
CITATIONS_A_NODE, SAME_CLASS, POPULARITY, SIGNAL = 7.2, 0.55, 0.71, 0.12
TRAINING_NODES, EPOCHS = 6000, 80
NOISE = uamp.IndependentNoise(0.05)  # The features have a standard deviation of about 1.


def citations(nodes: int = NODES, classes: int = CLASSES, seed: int = 0) -> Dataset:
    """The node of rank r is cited in proportion to r^-POPULARITY, often from its own class.

    Each edge goes both ways. The classes differ in size, and have the same centres at every size and seed.
    """
    centres = SIGNAL * np.random.default_rng(0).normal(size=(classes, FEATURES))
    rng = np.random.default_rng([seed, nodes])
    shares = 1 / (3 + np.arange(classes))
    labels = rng.choice(classes, nodes, p=shares / shares.sum())
    popularity = (1.0 + rng.permutation(nodes)) ** -POPULARITY
    labels[popularity.argmax()] = 0  # A small class has too few nodes to cite the largest hub.
    cited = rng.choice(nodes, int(CITATIONS_A_NODE * nodes), p=popularity / popularity.sum())
    sizes = np.bincount(labels)
    places = (sizes.cumsum() - sizes)[labels[cited]] + rng.integers(sizes[labels[cited]])
    peers, strangers = labels.argsort(kind="stable")[places], rng.integers(nodes, size=len(cited))
    citing = np.where(rng.random(len(cited)) < SAME_CLASS, peers, strangers)
    pairs = np.unique(np.r_[citing * nodes + cited, cited * nodes + citing][np.tile(citing != cited, 2)])
    graph = uamp.Graph.from_edges(np.c_[divmod(pairs, nodes)], nodes)
    return Dataset(graph, centres[labels] + rng.normal(size=(nodes, FEATURES)), labels)


class Convolutions(torch.nn.Module):
    def __init__(self, classes: int, width: int = 256) -> None:
        super().__init__()
        widths = FEATURES, width, width, classes
        self.layers = torch.nn.ModuleList(GCNConv(*pair) for pair in pairwise(widths))

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        for layer in self.layers[:-1]:
            x = torch.nn.functional.dropout(layer(x, edge_index).relu(), 0.5, self.training)
        return self.layers[-1](x, edge_index)


class Residual(torch.nn.Module):
    def __init__(self, classes: int, depth: int, width: int = 32) -> None:
        super().__init__()
        self.first, self.last = torch.nn.Linear(FEATURES, width), torch.nn.Linear(width, classes)
        self.layers = torch.nn.ModuleList(GCNConv(width, width) for _ in range(depth))

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        x = self.first(torch.nn.functional.dropout(x, 0.5, self.training))
        for layer in self.layers:
            x = x + layer(x, edge_index).relu()
        return self.last(x)


def _trained(module: torch.nn.Module, classes: int, path: Path) -> torch.nn.Module:
    """On a small graph from the same generator, because a GCN follows any graph."""
    if not path.exists():
        data = citations(TRAINING_NODES, classes, seed=1)
        optimiser = torch.optim.Adam(module.parameters(), 0.01, weight_decay=5e-4)
        inputs, labels = _tensors(data), torch.tensor(data.labels)
        for _ in range(EPOCHS):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(module(*inputs), labels).backward()
            optimiser.step()
        path.parent.mkdir(parents=True, exist_ok=True)
        save_file(module.state_dict(), path)
    module.load_state_dict(load_file(path))
    return module.eval()


def _tensors(data: Dataset) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.tensor(data.features, dtype=torch.float32), torch.tensor(data.graph.edges.T)


@dataclass(frozen=True)
class Case:
    """Three convolutions of width 256 or, with a `depth`, so many residual ones of width 32."""

    cache: Path
    nodes: int = NODES
    classes: int = CLASSES
    depth: int | None = None

    @cached_property
    def data(self) -> Dataset:
        return citations(self.nodes, self.classes)

    @cached_property
    def module(self) -> torch.nn.Module:
        torch.manual_seed(0)
        module = Residual(self.classes, self.depth) if self.depth else Convolutions(self.classes)
        name = f"residual-{self.depth}" if self.depth else "gcn"
        return _trained(module, self.classes, self.cache / f"{name}-{self.classes}.safetensors")

    @cached_property
    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each weight, as (in, out), and its bias."""
        module: Any = self.module
        pairs = [(layer.lin.weight, layer.bias) for layer in module.layers]
        if self.depth:
            pairs = [(module.first.weight, module.first.bias), *pairs, (module.last.weight, module.last.bias)]
        return [(weight.detach().numpy().T, bias.detach().numpy()) for weight, bias in pairs]

    @cached_property
    def model(self) -> Model:
        if self.depth:
            return uamp.from_torch(self.module, *_tensors(self.data))
        return uamp.GCN.from_weights(self.layers)

    @property
    def problem(self) -> tuple[Model, uamp.Graph, np.ndarray]:
        return self.model, self.data.graph, self.data.features

    def random_nodes(self, count: int) -> np.ndarray:
        """A smaller count gives the first of the same nodes."""
        return np.random.default_rng(0).permutation(self.nodes)[:count]

    @cached_property
    def plain_draw(self) -> float:
        """The seconds for one float32 draw, through the faster of SciPy and PyTorch."""
        graph, features = self.data.graph, self.data.features
        kind = "residual" if self.depth else "gcn"
        problem = Architecture(kind, graph.normalised_adjacency(), self.layers), features
        noise, draws = whole_distribution(NOISE, graph, features), max(3, 100_000 // self.nodes)
        samplers = (
            PlainSampler(*problem, noise, library, 1, covariances=False) for library in ("SciPy", "PyTorch")
        )
        return min(sampler.run(draws)[0] for sampler in samplers) / draws
