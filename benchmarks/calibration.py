"""The coverage and size of uamp.calibrate over random splits, beside plain split conformal prediction."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import special

import uamp
from _common import options, workflow_files
from _grids import CACHE, LOADS, Grid
from uamp.io.stored_data import load_dataset
from uamp.reliability.scenarios import Scenario

COVERAGE, HELD_OUT = 0.9, 99  # Scenarios or nodes that calibrate.
LEVEL, SCENARIOS, TESTED = 0.1, 300, 30
STD, TRAINING_NODES = 0.4, 500
Rows = Iterator[dict[Any, Any]]


def conformal(scores: np.ndarray) -> np.ndarray:
    return np.sort(scores, axis=0)[int(np.ceil(COVERAGE * (len(scores) + 1))) - 1]


def remembered(method: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """The splits meet each measured scenario again and again."""
    found: dict[bytes, np.ndarray] = {}

    def once(scenario: Scenario, *arguments: Any) -> np.ndarray:
        if (key := scenario.features.tobytes()) not in found:
            found[key] = method(scenario, *arguments)
        return found[key]

    return once


def voltages(grid: Grid, splits: int) -> Rows:
    """Each scenario is measured once, with noise on its loads. The size is the width in per unit."""
    pool, rng = grid.held_out()[:SCENARIOS], np.random.default_rng(0)
    (model, graph, inputs), truth, x = grid.problem(pool[0]), grid.voltages(pool), grid.data["buses"][pool]
    level = np.zeros(x.shape[2])
    level[LOADS] = LEVEL
    measured = [inputs | {"x": each} for each in x * (1 + level * rng.normal(size=x.shape))]
    errors, clean_errors = (
        np.abs(truth - [model(graph, each) for each in given])
        for given in (measured, [inputs | {"x": each} for each in x])
    )
    for seed in range(splits):
        held, tested = np.split(rng.permutation(len(pool))[: HELD_OUT + TESTED], [HELD_OUT])
        problem = model, graph, [measured[k] for k in held], truth[held], {"x": uamp.RelativeNoise(level)}
        known = uamp.calibrate(*problem, already_noisy=True, seed=seed)
        found: list[Any] = [known.predict(graph, measured[k]) for k in tested]
        half_widths = {
            "uamp": np.array([each.high - each.outputs for each in found]),
            "plain, each bus": conformal(errors[held]),
            "plain, all buses pooled": conformal(errors[held].ravel()),
            "plain, each bus, without noise": conformal(clean_errors[held]),
        }
        for name, half in half_widths.items():
            covered = (errors[tested] <= half).mean(axis=(0, 2))
            yield {"method": name, "coverage": covered.mean(), "size": 2 * half.mean()} | dict(
                enumerate(covered)
            )


def classes(mirror: str, splits: int) -> Rows:
    """Each split is tested under a fresh draw of the noise. The size is the number of classes."""
    data, rng = load_dataset(*workflow_files(["cora/raw.npz"], mirror)), np.random.default_rng(0)
    graph, x, labels, noise = data.graph, data.features, data.labels, uamp.IndependentNoise(STD)
    training, pool = np.split(rng.permutation(len(x)), [TRAINING_NODES])
    model = uamp.train(graph, x, labels, nodes=training, weight_decay=5e-4)

    def scores(features: np.ndarray) -> np.ndarray:
        return -special.log_softmax(model(graph, features), axis=1)

    clean = scores(x)
    for seed in range(splits):
        held, tested = np.split(rng.permutation(pool), [HELD_OUT])
        before, measured = (x + STD * rng.standard_normal(x.shape, np.float32) for _ in range(2))
        known = uamp.calibrate(model, graph, x, labels, noise, nodes=held, seed=seed)
        own = scores(measured)[tested]
        sets: dict[str, Any] = {
            "uamp": known.predict(graph, measured, nodes=tested).sets,
            "plain": own <= conformal(scores(before)[held, labels[held]]),
            "plain, without noise": own <= conformal(clean[held, labels[held]]),
        }
        unsure = own.min(axis=1) > np.quantile(own.min(axis=1), 0.75)
        for name, each in sets.items():
            covered = each[np.arange(len(tested)), labels[tested]]
            row = {"method": name, "coverage": covered.mean(), "size": each.sum(axis=1).mean()}
            yield row | {"least sure quarter": covered[unsure].mean(), "the others": covered[~unsure].mean()}


def summary(rows: Rows) -> str:
    """The columns after the size have the coverage of groups, such as buses."""
    by_method = pd.DataFrame(rows).groupby("method", sort=False)
    means = by_method.mean()
    table = means.iloc[:, :2].assign(
        standard_error=by_method["coverage"].sem(), worst_group=means.iloc[:, 2:].min(axis=1)
    )
    return table.to_string(float_format="{:.4g}".format)


def main() -> None:
    parser: argparse.ArgumentParser = options(__doc__)
    parser.add_argument("case", choices=["30", "118", "cora"])
    parser.add_argument("--cache", type=Path, default=CACHE)
    parser.add_argument("--splits", type=int, default=100)
    given = parser.parse_args()
    if given.case == "cora":
        return print(summary(classes(given.mirror, given.splits)))
    once: dict[str, Any] = {name: remembered(getattr(Scenario, name)) for name in ("outputs", "deviations")}
    with patch.multiple(Scenario, **once):
        print(summary(voltages(Grid(int(given.case), given.cache), given.splits)))


if __name__ == "__main__":
    main()
