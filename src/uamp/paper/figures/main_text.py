"""The paper's Figures 1 to 3, for any one dataset."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from uamp.io.artifacts import load_arrays, load_record
from uamp.paper.metrics.pair_distances import correlations
from uamp.paper.names import ACTIVATION_NAMES, METHOD_NAMES, dataset_name
from uamp.reporting.canvas import COLOURS, MARKERS, panels
from uamp.reporting.tables import short_text


def moment_figure(rows: pd.DataFrame) -> Figure:
    """Figure 1: each method's W2 from the reference, by activation, with a panel for each depth."""
    title = f"{dataset_name(rows['dataset'].iloc[0])}: error of the propagated moments"
    figure, grid = panels(1, rows["layers"].nunique(), title, size=(5, 3.4), share=True)
    activations = list(rows["activation"].unique())
    for axes, (layers, models) in zip(grid.flat, rows.groupby("layers"), strict=True):
        for index, method in enumerate(METHOD_NAMES.values()):
            if len(chosen := models[models["method"] == method]):
                places = chosen["activation"].map(activations.index) + (index - 3) * 0.11
                axes.plot(places, chosen["w2"], MARKERS[index], color=COLOURS[index], label=method)
        for place in range(1, len(activations), 2):
            axes.axvspan(place - 0.5, place + 0.5, color="0.95", zorder=0)
        axes.set_xticks(range(len(activations)), [ACTIVATION_NAMES[name] for name in activations])
        axes.set(
            title=f"{layers} layers", xlabel="activation", yscale="log", xlim=(-0.5, len(activations) - 0.5)
        )
    grid[0, 0].set_ylabel("$W_2$ from the reference (lower is better)")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def radius_figure(certificates: Sequence[Path], features: Float[np.ndarray, "nodes features"]) -> Figure:
    """Figure 2: Theorem 1's radii over the nodes' feature norms, a column for each depth."""
    records = [load_record(path) for path in certificates]
    radii = [_relative_radii(path, np.linalg.norm(features, axis=1)) for path in certificates]
    positive = np.concatenate([values[values > 0] for values in radii])
    bins = 10 ** np.histogram_bin_edges(np.log10(positive), 40)
    dataset, method = records[0]["model"]["dataset"], records[0]["settings"]["method"]
    depths = len({record["model"]["layers"] for record in records})
    title = f"{dataset_name(dataset)}: Theorem 1's radii from {METHOD_NAMES[method]} moments"
    figure, grid = panels(len(records) // depths, depths, title, size=(3.8, 2.1), share=True)
    for axes, record, values in zip(grid.T.flat, records, radii, strict=True):
        axes.hist(values, bins, color=COLOURS[2])
        share = np.count_nonzero(values) / max(len(values), 1)
        axes.set_title(
            f"{ACTIVATION_NAMES[record['model']['activation']]}, {record['model']['layers']} layers\n"
            rf"$\bar C$ = {short_text(record.get('published_lipschitz', record['lipschitz']))}, "
            f"$T$ = {record['seconds']:.1f} s, $f_c$ = {share:.2f}",
            fontsize="medium",
        )
        axes.set(xscale="log", xlabel=r"radius / $\|x_i\|_2$", ylabel="nodes")
        axes.xaxis.set_major_locator(LogLocator(numticks=6))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.label_outer()
    return figure


def continuity_figure(pairs: Sequence[Path]) -> Figure:
    """Figure 3: the outputs' W1 against FCD_1, as z-scores, with a column for each depth."""
    models = [load_record(path)["model"] for path in pairs]
    title = f"{dataset_name(models[0]['dataset'])}: distance between SGC outputs against FCD$_1$"
    figure, grid = panels(2, len(pairs), title, size=(4, 3.2))
    for column, model, distances in zip(grid.T, models, map(load_arrays, pairs), strict=True):
        for axes, variant, hops in zip(column, ("published", "corrected"), (1, model["layers"]), strict=True):
            inputs, outputs = distances[variant], distances["output"]
            found = correlations(inputs, outputs)
            axes.scatter(
                _z(inputs), _z(outputs), s=6, color=COLOURS[0], alpha=0.35, linewidths=0, rasterized=True
            )
            axes.set(
                xlabel=f"FCD$_1$ after $S^{{{hops}}}$ (z-score)", ylabel="$W_1$ of the outputs (z-score)"
            )
            axes.set_title(
                f"{model['layers']} layers, {variant}, {len(inputs):,} pairs\n"
                f"Pearson {found['pearson']:.2f}, Spearman {found['spearman']:.2f}",
                fontsize="medium",
            )
    return figure


def _relative_radii(path: Path, norms: Float[np.ndarray, " nodes"]) -> Float[np.ndarray, " correct"]:
    arrays = load_arrays(path)
    # An infinite radius, or a node without features, has no place on a logarithmic axis.
    shown = (arrays["label"] == arrays["true_label"]) & (norms > 0) & np.isfinite(arrays["published_radius"])
    return arrays["published_radius"][shown] / norms[shown]


def _z(values: Float[np.ndarray, " pairs"]) -> Float[np.ndarray, " pairs"]:
    return (values - values.mean()) / (values.std() or 1)
