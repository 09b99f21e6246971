"""The figure of the proofs against the ceiling."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from uamp.paper.names import ACTIVATION_NAMES, dataset_name
from uamp.reporting.canvas import COLOURS, panels

MOST_COLUMNS = 4


def ceilings_figure(table: pd.DataFrame) -> Figure:
    """A panel for each dataset of ceilings.csv, with a place for each of its models."""
    datasets = table.groupby("dataset", sort=False)
    columns, title = (
        min(len(datasets), MOST_COLUMNS),
        "Radius under noise over the noiseless attack's: the median node",
    )
    figure, grid = panels(math.ceil(len(datasets) / columns), columns, title, size=(2.4, 2.7))
    for axes, (dataset, rows) in zip(grid.flat, datasets, strict=False):
        shares = rows.pivot(index=["layers", "activation"], columns="method", values="median_over_attack")
        places, interval = (
            np.arange(len(shares)),
            shares[["ceiling-low", "ceiling-high"]].sub(shares["ceiling"], axis=0),
        )
        axes.errorbar(
            places,
            shares["ceiling"],
            interval.abs().T,
            fmt="_",
            color=COLOURS[6],
            markersize=11,
            label="ceiling, with its 95% interval",
        )
        for method, colour, marker in [("quadratic", COLOURS[5], "D"), ("linear", COLOURS[0], "o")]:
            if method in shares:
                axes.plot(
                    places, shares[method], marker, color=colour, markersize=4, label=f"{method} (proof)"
                )
        names = [f"{ACTIVATION_NAMES[activation]}, {layers}" for layers, activation in shares.index]
        axes.set_xticks(places, names, rotation=60, ha="right", fontsize="small")
        axes.set(title=dataset_name(str(dataset)), xlim=(-0.6, len(places) - 0.4), ylim=(-0.03, 1.03))
    for axes in grid.flat[len(datasets) :]:
        axes.remove()
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure
