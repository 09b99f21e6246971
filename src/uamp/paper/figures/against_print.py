"""This run's results against the paper's, a panel for each quantity."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from uamp.paper.comparison.agreement import (
    BOUNDED,
    RELATIVE_TOLERANCE,
    TOLERANCES,
    blur,
    close_shares,
    comparable,
    quantities_of,
)
from uamp.paper.names import LARGE, METHOD_NAMES, QUANTITIES, SMALL, SYNTHETIC, dataset_name
from uamp.reporting.canvas import COLOURS, MARKERS, panels


def comparison_figure(comparison: pd.DataFrame, kind: str) -> Figure:
    quantities = quantities_of(comparison)
    columns = min(len(quantities), 2 if len(quantities) == 4 else 3)
    title = (
        f"{kind.capitalize()}: this run against the paper (equal on the line)\n"
        "Grey bars: sampling noise and the print's rounding"
    )
    figure, grid = panels(-(-len(quantities) // columns), columns, title, size=(3.2, 3.5))
    for axes, name in zip(grid.flat, quantities, strict=False):
        cases = comparable(comparison, name)
        _scatter(axes, cases, name, _series(cases, kind))
        axes.set_title(
            f"{QUANTITIES[name]}\n{len(cases)} of {len(comparison)} rows{_closeness(cases, name)}",
            fontsize="medium",
        )
    for axes in grid.flat[len(quantities) :]:
        axes.remove()
    legend = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=columns + 1, frameon=False)
    return figure


def _closeness(cases: pd.DataFrame, name: str) -> str:
    if cases.empty or name.startswith("seconds"):
        return ""
    shares, tolerance = close_shares(cases, name), TOLERANCES.get(name, f"{RELATIVE_TOLERANCE:.0%}")
    return f"\n{shares['close']:.0%} within {tolerance}, {shares['close_given_noise']:.0%} with the bars"


def _series(cases: pd.DataFrame, kind: str) -> dict[str, pd.Series]:
    """A mask of rows for each colour. Moments differ from the paper's by method, the rest by dataset."""
    if kind == "moments":
        return {method: cases["method"] == method for method in METHOD_NAMES.values()}
    groups = {"synthetic": SYNTHETIC, "WebKB": SMALL} | {dataset_name(name): [name] for name in LARGE}
    return {label: cases["dataset"].isin(datasets) for label, datasets in groups.items()}


def _scatter(axes: Axes, cases: pd.DataFrame, name: str, series: dict[str, pd.Series]) -> None:
    ours, theirs = cases[name], cases[f"{name}_paper"]
    for (label, rows), colour, marker in zip(series.items(), COLOURS, MARKERS, strict=False):
        if rows.any():
            axes.plot(
                theirs[rows], ours[rows], marker, color=colour, fillstyle="none", markersize=5, label=label
            )
    if (inferred := (described := cases[f"{name}_as_described"]) != ours).any():
        label = "without our inferences"
        axes.plot(
            theirs[inferred], described[inferred], ".", color="0.6", markersize=4, label=label, zorder=1
        )
    if name not in BOUNDED and len(cases):
        axes.set(xscale="log", yscale="log")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.yaxis.set_minor_formatter(NullFormatter())
    ends = [*axes.get_xlim(), *axes.get_ylim()]
    low, high = min(ends), max(ends)
    if axes.get_xscale() == "log" and high < 20 * low:
        # A narrower range may show one labelled tick, or none.
        low, high = low / 4, high * 4
    axes.vlines(theirs, ours - blur(cases, name), ours + blur(cases, name), "0.8", linewidth=0.6, zorder=0)
    axes.plot([low, high], [low, high], color="0.6", linewidth=0.8, zorder=0)
    axes.set(xlim=(low, high), ylim=(low, high), xlabel="paper", ylabel="this run")
