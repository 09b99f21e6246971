"""Surrogates with edge features for the voltages of power grids, on the flows of `grid_scenarios.py`."""

import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch.nn import Linear, ModuleList, ReLU, Sequential

import uamp
from uamp._util.arithmetic import ratio

CACHE = Path("results/grids")
TRAINING, EPOCHS, BATCH = 1200, 40, 16
LOADS = slice(0, 2)
"""The columns of the buses' features that hold the active and the reactive load."""


class Surrogate(torch.nn.Module):
    """Residual layers that add up, over a bus's lines, an MLP of both ends and of the line."""

    def __init__(self, data: dict[str, np.ndarray], width: int = 32, depth: int = 4) -> None:
        super().__init__()
        buses, lines = data["buses"][:TRAINING].reshape(-1, data["buses"].shape[2]), data["lines"]
        self.bus_scale, self.line_scale = (
            torch.tensor(ratio(np.ones(1), x.std(axis=0))).float() for x in (buses, lines)
        )
        self.first, self.last = Linear(buses.shape[1], width), Linear(width, 1)
        self.layers = ModuleList(
            Sequential(Linear(2 * width + lines.shape[1], width), ReLU(), Linear(width, width))
            for _ in range(depth)
        )

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor, lines: torch.Tensor) -> torch.Tensor:
        (source, target), h, lines = edge_index, self.first(x * self.bus_scale), lines * self.line_scale
        for layer in self.layers:
            h = h.index_add(0, target, layer(torch.cat([h[source], h[target], lines], dim=1)))
        return 1 + 0.02 * self.last(h)


@dataclass(frozen=True)
class Grid:
    """The IEEE case of 30 or 118 buses. A scenario is named by its number."""

    size: int
    cache: Path = CACHE

    @cached_property
    def data(self) -> dict[str, np.ndarray]:
        if not (path := self.cache / f"ieee{self.size}.npz").exists():
            sys.exit(f"{path} is missing: run benchmarks/grid_scenarios.py first")
        return dict(np.load(path))

    def held_out(self, outage: bool = False) -> np.ndarray:
        """The scenarios that training has not seen, with all lines or with one out."""
        return TRAINING + np.flatnonzero((self.data["outages"][TRAINING:] >= 0) == outage)

    def voltages(self, scenarios: int | np.ndarray) -> np.ndarray:
        """By the power flow, in per unit, as a column for each scenario."""
        return self.data["voltages"][scenarios, :, None]

    def tensors(self, scenario: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The module's arguments. Each branch in service is an edge in both directions."""
        kept = np.arange(len(self.data["ends"])) != self.data["outages"][scenario]
        ends, lines = self.data["ends"][kept], np.tile(self.data["lines"][kept], (2, 1))
        x, edge_index = self.data["buses"][scenario], np.r_[ends, ends[:, ::-1]].T
        return torch.tensor(x).float(), torch.tensor(edge_index), torch.tensor(lines).float()

    def problem(self, scenario: int) -> tuple[uamp.Model, uamp.Graph, dict[str, np.ndarray]]:
        x, edge_index, lines = (tensor.numpy() for tensor in self.tensors(scenario))
        return self.model, uamp.Graph.from_edges(edge_index.T, self.size), {"x": x, "lines": lines}

    def load_sizes(self, scenario: int) -> np.ndarray:
        """In the shape of the buses' features: each load's size, and 0 for everything else."""
        sizes = np.zeros_like(self.data["buses"][scenario])
        sizes[:, LOADS] = np.abs(self.data["buses"][scenario, :, LOADS])
        return sizes

    @cached_property
    def model(self) -> uamp.Model:
        x, edge_index, lines = self.tensors(self.held_out()[0])
        inputs = {"x": x, "lines": lines}
        return uamp.from_torch(self.module, x, edge_index, lines, inputs=inputs, regression=True)

    @cached_property
    def module(self) -> Surrogate:
        torch.manual_seed(0)
        module, path = Surrogate(self.data), self.cache / f"ieee{self.size}.safetensors"
        if not path.exists():
            self._train(module)
            save_file(module.state_dict(), path)
        module.load_state_dict(load_file(path))
        return module.eval()

    def _train(self, module: Surrogate) -> None:
        given = [self.tensors(scenario) for scenario in range(TRAINING)]
        truth = torch.tensor(self.voltages(np.arange(TRAINING))).float()
        optimiser = torch.optim.AdamW(module.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, EPOCHS * TRAINING // BATCH)
        for _ in range(EPOCHS):
            for batch in torch.randperm(TRAINING).split(BATCH):
                x, edges, lines = zip(*(given[scenario] for scenario in batch), strict=True)
                edge_index = torch.cat([own + k * self.size for k, own in enumerate(edges)], dim=1)
                errors = module(torch.cat(x), edge_index, torch.cat(lines)) - truth[batch].flatten(0, 1)
                optimiser.zero_grad()
                errors.square().mean().sqrt().backward()
                optimiser.step()
                schedule.step()
