"""uamp.risk against closed forms, against a million plain draws through PyTorch, and at a risk of 1e-6."""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import special
from torch_geometric.utils import k_hop_subgraph

import uamp
from _closed_forms import CASES
from _grids import CACHE, Grid

LEVEL = 0.1  # Each load's standard deviation, over its size.
BUSES, COPIES = 6, 25
Rows = Iterator[dict[str, Any]]


class Study:
    """The first held-out scenario, and some buses with a load: the first ones, or evenly `spread`."""

    def __init__(self, grid: Grid, spread: bool) -> None:
        self.grid, self.scenario = grid, grid.held_out()[0]
        self.std = LEVEL * grid.load_sizes(self.scenario)
        loaded = np.flatnonzero(self.std.any(axis=1))
        self.buses = loaded[np.linspace(0, len(loaded) - 1, BUSES).astype(int)] if spread else loaded[:BUSES]
        self.problem = *grid.problem(self.scenario), {"x": uamp.IndependentNoise(self.std)}

    def risk(self, limits: np.ndarray, **options: Any) -> Any:
        below = np.full((self.grid.size, 1), -np.inf)
        below[self.buses, 0] = limits
        return uamp.risk(*self.problem, below=below, nodes=self.buses, **options)

    def plain_voltages(self, draws: int) -> np.ndarray:
        """(draws, buses), from the module itself, on the part of the grid that reaches those buses."""
        if not (path := self.grid.cache / f"draws-{self.grid.size}-{draws}.npy").exists():
            x, edges, lines = self.grid.tensors(self.scenario)
            hops = len(self.grid.module.layers)
            near, edges, places, kept = k_hop_subgraph(self.buses.tolist(), hops, edges, True, directed=True)
            parts = x[near], torch.tensor(self.std).float()[near], lines[kept]
            edges = torch.cat([edges + k * len(near) for k in range(COPIES)], dim=1)
            x, std, lines = (each.repeat(COPIES, 1) for each in parts)
            module, voltages = self.grid.module, np.empty((draws // COPIES, COPIES, BUSES), np.float32)
            torch.manual_seed(0)
            with torch.no_grad():
                for batch in voltages:
                    drawn = module(x + std * torch.randn_like(x), edges, lines)
                    batch[:] = drawn.reshape(COPIES, -1)[:, places].numpy()
            np.save(path, voltages.reshape(-1, BUSES))
        return np.load(path)


def closed_forms(given: argparse.Namespace) -> Rows:
    for case in CASES:
        known = case()
        seeds = given.seeds if isinstance(known.model, uamp.GCN) else given.seeds // 20  # Functions are slow.
        found = pd.DataFrame([known.risk(seed=seed).any for seed in range(seeds)])
        weighted = found[found["method"] == "importance"]
        yield {
            "case": case.__name__,
            "truth": known.truth,
            "seeds": seeds,
            "covered": ((found["low"] <= known.truth) & (known.truth <= found["high"])).mean(),
            "by importance": len(weighted) / len(found),
            "stated error": (weighted["standard_error"] / weighted["probability"]).median(),
            "real error": np.sqrt(((weighted["probability"] / known.truth - 1) ** 2).mean()),
        }


def plain(study: Study, draws: int) -> dict[str, Any]:
    """Each bus's limit is the one that a thousandth of the plain draws pass."""
    voltages = study.plain_voltages(draws).astype(float)
    found = study.risk(limits := np.quantile(voltages, 1e-3, axis=0))
    counted = np.append((voltages < limits).mean(axis=0), (voltages < limits).any(axis=1).mean())
    ours = np.append(found.probability, found.any.probability)
    errors = np.hypot(np.append(found.standard_error, found.any.standard_error), np.sqrt(counted / draws))
    return {
        "least ratio": (ours / counted).min(),
        "largest ratio": (ours / counted).max(),
        "most standard errors": np.abs((ours - counted) / errors).max(),
        "any": ours[-1],
        "any, counted": counted[-1],
    }


def rare(study: Study) -> dict[str, Any]:
    """Each bus's limit is moved to a risk near 1e-6, by secants. Other seeds then estimate that risk."""
    moments, goal = uamp.propagate(*study.problem, nodes=study.buses), -special.ndtri(1e-6)
    mean, std = moments.mean[:, 0], np.sqrt(moments.variance[:, 0])
    steps, reached = [np.zeros(BUSES), np.full(BUSES, 3.0)], [np.zeros(BUSES)]
    for _ in range(3):
        reached.append(-special.ndtri(study.risk(mean - steps[-1] * std, runs=4000).probability))
        slope = (reached[-1] - reached[-2]) / (steps[-1] - steps[-2])
        steps.append(steps[-1] + (goal - reached[-1]) / slope.clip(0.3, 10))
    start = time.process_time()
    found, again = (study.risk(mean - steps[-1] * std, seed=seed) for seed in (1, 2))
    seconds = (time.process_time() - start) / 2
    errors, gaussian = found.standard_error / found.probability, special.ndtr(-steps[-1]) / found.probability
    gaps = (found.probability - again.probability) / np.hypot(found.standard_error, again.standard_error)
    return {
        "least risk": found.probability.min(),
        "largest risk": found.probability.max(),
        "most runs": found.runs.max(),
        "median error": np.median(errors),
        "largest error": errors.max(),
        "error of any": found.any.standard_error / found.any.probability,
        "most standard errors between seeds": np.abs(gaps).max(),
        "Gaussian tail off by up to": np.maximum(gaussian, 1 / gaussian).max(),
        "CPU seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["closed", "plain", "rare"])
    parser.add_argument("--cache", type=Path, default=CACHE)
    parser.add_argument("--sizes", type=int, nargs="+", default=[30, 118])
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--draws", type=int, default=1_000_000)
    given = parser.parse_args()
    torch.set_num_threads(1)
    measure = partial(plain, draws=given.draws) if given.part == "plain" else rare
    on_grids = (
        {"buses": size} | measure(Study(Grid(size, given.cache), given.part == "rare"))
        for size in given.sizes
    )
    for row in closed_forms(given) if given.part == "closed" else on_grids:
        print(
            ", ".join(f"{k}: {v if isinstance(v, str) else f'{v:.3g}'}" for k, v in row.items()), flush=True
        )


if __name__ == "__main__":
    main()
