"""The figure of certified accuracy for plain and for robust training."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from uamp.paper.names import dataset_name
from uamp.paper.tables.robust_training import RADII, Curve
from uamp.reporting.canvas import COLOURS, panels

STYLES = {
    "plain": ("plain", COLOURS[6], ":"),
    "decay": ("weight decay", COLOURS[1], "--"),
    "noise": ("decay and noise", COLOURS[4], "-."),
    "bound": ("decay and the bound", COLOURS[0], "-"),
}


def robust_training_figure(dataset: str, curves: Sequence[Curve]) -> Figure:
    """A panel for each method, and in it a curve for each way of training."""
    methods = list(dict.fromkeys(curve.method for curve in curves if curve.method != "cohen-half"))
    title = f"{dataset_name(dataset)}'s raw features: test nodes that are right and keep their label"
    figure, (row,) = panels(1, len(methods), title, size=(5, 3.6), share=True)
    radii = np.linspace(0, max(RADII), 400)
    for curve in curves:
        (name, colour, style), accuracy = STYLES[curve.recipe], curve.certified_accuracy(radii)
        if curve.method == "cohen-half":
            row[methods.index("cohen-tuned")].plot(radii, accuracy, color=colour, linewidth=0.6, alpha=0.6)
            continue
        axes = row[methods.index(curve.method)]
        sigma = f", $\\sigma$ = {curve.sigma:.2g}" if curve.sigma else ""
        label = f"{name}{sigma} ({curve.correct.mean():.2f})"
        axes.plot(radii, accuracy, label=label, color=colour, linestyle=style)
        claim = (
            "smoothing at the best $\\sigma$; thin: at half of it"
            if curve.sigma
            else f"{curve.method} (proof)"
        )
        axes.set_title(claim, fontsize="medium")
    for axes in row:
        axes.set(xlabel="$L_2$ radius, on the whole feature matrix", xlim=radii[[0, -1]], ylim=(-0.01, 1))
        axes.grid(color="0.92")
        axes.legend(title="training (clean accuracy)", frameon=False, fontsize="small", loc="upper right")
    row[0].set_ylabel("certified accuracy")
    return figure
