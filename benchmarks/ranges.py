"""Proved ranges of the voltage surrogates: their tightness, their time, and an attack through PyTorch."""

import argparse
import copy
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import uamp
from _grids import CACHE, Grid

DRAWS, BATCH = 5_000, 25
STEPS = np.geomspace(1, 0.1, 12)  # In half widths.


def cpu_seconds(work: Callable[[], Any]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def outputs_of(module: torch.nn.Module, grid: Grid, scenario: int, moves: torch.Tensor) -> torch.Tensor:
    """(moves, buses), from one batch with a copy of the grid for each move."""
    x, edge_index, lines = grid.tensors(scenario)
    edges = torch.cat([edge_index + k * grid.size for k in range(len(moves))], dim=1)
    moved, lines = (x + moves).flatten(0, 1), lines.repeat(len(moves), 1).to(moves.dtype)
    return module(moved, edges, lines).view(len(moves), -1)


@torch.no_grad()
def torch_draws(grid: Grid, scenario: int, std: np.ndarray) -> None:
    for _ in range(DRAWS // BATCH):
        outputs_of(grid.module, grid, scenario, torch.randn(BATCH, *std.shape) * torch.tensor(std).float())


def torch_attack(grid: Grid, scenario: int, ends: uamp.OutputRange, within: np.ndarray) -> np.ndarray:
    """(low+high, buses). Signed gradient steps in float64, from a random point and from uamp's own end."""
    module, box = copy.deepcopy(grid.module).double().requires_grad_(False), torch.tensor(within)
    found = np.full((2, grid.size), np.inf)
    for side, sign in enumerate([1, -1]):
        changes = [ends.perturbation(bus, "high" if side else "low") for bus in range(grid.size)]
        own = torch.tensor(np.array([change["x"] for change in changes]))
        for moves in (own, box * (2 * torch.rand_like(own) - 1)):
            for step in STEPS * (0.3 if moves is own else 1):
                values = sign * outputs_of(module, grid, scenario, moves.requires_grad_()).diagonal()
                found[side] = np.minimum(found[side], values.detach().numpy())
                (gradient,) = torch.autograd.grad(values.sum(), moves)
                moves = (moves.detach() - step * box * gradient.sign()).clamp(-box, box)
    return found * [[1], [-1]]


def measure(grid: Grid, share: float, scenarios: np.ndarray, attacked: int) -> dict[str, float]:
    ratios, seconds, passed, further = [], np.zeros(3), [], []
    for count, scenario in enumerate(scenarios):
        problem, within = grid.problem(scenario), share * grid.load_sizes(scenario)
        works: list[Callable[[], Any]] = [
            partial(uamp.output_range, *problem, within={"x": within}),
            partial(
                uamp.propagate,
                *problem,
                {"x": uamp.IndependentNoise(within)},
                method=uamp.Sampling(draws=DRAWS),
            ),
            partial(torch_draws, grid, scenario, within),
        ]
        ends = works[0]()
        ratios.append((ends.high - ends.low) / (ends.reached_high - ends.reached_low))
        if count < attacked:
            if not count:
                works[1]()  # It compiles.
            seconds += [cpu_seconds(work) for work in works]
            low, high = torch_attack(grid, scenario, ends, within)[..., None]
            passed.append((low < ends.low) | (high > ends.high))
            further.append((high - low) / (ends.reached_high - ends.reached_low))
    return {
        "buses": grid.size,
        "loads within": share,
        "proved / attack: median": np.median(ratios),
        "90%": np.quantile(ratios, 0.9),
        "most": np.max(ratios),
        "seconds": seconds[0] / len(passed),
        "/ uamp's draws": seconds[0] / seconds[1],
        "/ PyTorch's draws": seconds[0] / seconds[2],
        "PyTorch's attack / uamp's": np.median(further),
        "buses attacked": np.size(passed),
        "past an end": np.sum(passed),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cache", type=Path, default=CACHE, help="the folder of the scenarios and the weights"
    )
    parser.add_argument("--scenarios", type=int, default=20, help="a quarter of them have a line out")
    parser.add_argument(
        "--attacked", type=int, default=2, help="so many are also timed, and attacked in PyTorch"
    )
    options, rows = parser.parse_args(), []
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for grid in (Grid(size, options.cache) for size in (30, 118)):
        scenarios = np.array([grid.held_out(outage=k % 4 == 1)[k] for k in range(options.scenarios)])
        rows += [measure(grid, share, scenarios, options.attacked) for share in (0.02, 0.1)]
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format))


if __name__ == "__main__":
    main()
