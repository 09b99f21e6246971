"""The figures of the lecture's experiments, each drawn from its table."""

from collections.abc import Callable, Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from uamp.reporting.canvas import COLOURS, MARKERS, panels

METHODS = {
    "gin-0": "GIN, ε = 0",
    "gin-eps": "GIN, irrational ε",
    "gin-tanh": "GIN, irrational ε, tanh",
    "mean": "mean aggregation",
    "max": "max aggregation",
    "gcn": "GCN",
    "mpgnn": "MPGNN",
}
PROTOCOLS = {"published": "trained on all other folds", "validated": "with a validation fold held out"}
CAUSES = {
    "layers": "layers",
    "max_degree": "maximum degree",
    "spectral_norm": "spectral norm (geometric mean)",
}
MEASURED = {"measured_gap": "measured: test error\nminus training error"}


def separation_figure(table: pd.DataFrame) -> Figure:
    """The pairs of graphs that each method cannot tell apart, on the first dataset."""
    rows = table[table["dataset"] == table["dataset"][0]].dropna(subset="rounds")
    title = f"Pairs of {table['dataset'][0]} that are not told apart, of {table['pairs'][0]:,}"
    figure, grid = panels(1, 2, title, size=(4.6, 3.9), share=True)
    for axes, (inputs, own) in zip(grid.flat, rows.groupby("inputs", sort=False), strict=True):
        counts = own.pivot_table("not_separated", "rounds", "method")
        axes.plot(counts["1-wl"], color="0.82", linewidth=7, label="1-WL")
        for (method, label), colour, marker in zip(METHODS.items(), COLOURS, MARKERS, strict=True):
            size = 13 if method == "gin-tanh" else 6  # Larger, or the MPGNN's marker would hide it.
            axes.plot(counts[method], f"{marker}-", c=colour, fillstyle="none", ms=size, lw=1, label=label)
        axes.set(title=f"input: {inputs}", xlabel="rounds of messages", yscale="log")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    grid[0, 0].set_ylabel("pairs")
    return _with_legend(figure, 4)


def gin_figure(curves: pd.DataFrame) -> Figure:
    datasets = curves.groupby("dataset", sort=False)
    figure, grid = panels(
        1, len(datasets), "GIN's test accuracy, as the mean over the folds", size=(4.6, 3.6)
    )
    for axes, (dataset, own) in zip(grid.flat, datasets, strict=True):
        for (protocol, label), colour in zip(PROTOCOLS.items(), COLOURS, strict=False):
            axes.plot("epoch", "accuracy", data=own[own["protocol"] == protocol], color=colour, label=label)
        mean, std = own[["published", "published_std"]].iloc[0]
        if np.isfinite(mean):
            axes.axhspan(mean - std, mean + std, color="0.9", label="published ± one standard deviation")
        axes.set(title=dataset, xlabel="epoch", ylabel="accuracy")
    return _with_legend(figure, 3)


def gcn_figure(table: pd.DataFrame) -> Figure:
    bounds = {
        "log10_gap": "Theorem 3.2:\nlog₁₀ of the gap",
        "log10_mlp_gap": "MLP case, d = 1:\nlog₁₀ of the gap",
    }
    return _against_causes(
        table.query("model == 'gcn'"), bounds | MEASURED, "GCN: a bound above 0 is vacuous"
    )


def mpgnn_figure(table: pd.DataFrame) -> Figure:
    bounds = {"log10_gap": "Theorem 3.4:\nlog₁₀ of the gap"}
    return _against_causes(
        table.query("model == 'mpgnn'"), bounds | MEASURED, "MPGNN: a bound above 0 is vacuous"
    )


def orders_figure(table: pd.DataFrame) -> Figure:
    rows = table.query("model == 'mpgnn'").eval("ratio = log10_pac_bayes_order - log10_rademacher_order")
    terms = {
        "log10_vc_order": "log₁₀ of the VC term",
        "log10_rademacher_order": "log₁₀ of the\nRademacher term",
        "log10_pac_bayes_order": "log₁₀ of the\nPAC-Bayes term",
        "ratio": "log₁₀ of PAC-Bayes\nover Rademacher",
    }
    return _against_causes(rows, terms, "MPGNN: orders of growth without constants, which bound nothing")


def perturbations_figure(table: pd.DataFrame) -> Figure:
    title = "The largest move of the logits over its bound, for changes of 1 / layers of each spectral norm"
    figure, grid = panels(2, 2, title, size=(4.6, 2.8))
    for row, (model, lemma) in zip(grid, {"gcn": "Lemma 3.1", "mpgnn": "Lemma 3.3"}.items(), strict=True):
        own = table[table["model"] == model]
        for axes, kind in zip(row, ("random", "adversarial"), strict=True):
            _by_dataset(
                axes, own.assign(share=own[f"{kind}_move"] / own["perturbation_bound"]), "layers", "share"
            )
            axes.axhline(1, color="0.6", linewidth=0.8)
            axes.set(title=f"{METHODS[model]}, {lemma}: {kind}", yscale="log", ylabel="move / bound")
        row[1].sharey(row[0])
        row[0].autoscale()
    return _with_legend(figure, 5)


def _against_causes(table: pd.DataFrame, quantities: Mapping[str, str], title: str) -> Figure:
    figure, grid = panels(len(quantities), 3, f"{title}. Larger marks are deeper models.", size=(3.6, 2.7))
    for row, (quantity, label) in zip(grid, quantities.items(), strict=True):
        for axes, cause in zip(row, CAUSES, strict=True):
            _by_dataset(axes, table, cause, quantity)
            axes.axhline(0, color="0.6", linewidth=0.8, zorder=0)
        row[0].set_ylabel(label)
    return _with_legend(figure, 5)


def _by_dataset(axes: Axes, table: pd.DataFrame, cause: str, quantity: str) -> None:
    styles = zip(table.groupby("dataset", sort=False), cycle(COLOURS), cycle(MARKERS[:5]), strict=False)
    for (dataset, own), colour, marker in styles:
        look = {"marker": marker, "facecolors": "none", "edgecolors": colour, "label": dataset}
        axes.scatter(own[cause], own[quantity], 7 * own["layers"], **look)
        if cause == "layers":
            axes.plot(own[cause], own[quantity], color=colour, linewidth=0.8)
    axes.set_xlabel(CAUSES[cause])
    if cause == "layers":
        axes.set_xticks(table["layers"].unique())
    else:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")


def _with_legend(figure: Figure, columns: int) -> Figure:
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=columns, frameon=False
    )
    return figure


FIGURES: dict[str, Callable[[pd.DataFrame], Figure]] = {
    "separation": separation_figure,
    "gin": gin_figure,
    "bounds-gcn": gcn_figure,
    "bounds-mpgnn": mpgnn_figure,
    "orders": orders_figure,
    "perturbations": perturbations_figure,
}
