"""The figure of certified accuracy against the number of flipped bits."""

import numpy as np
from jaxtyping import Bool, Float
from matplotlib.figure import Figure

from uamp.paper.figures.certified_accuracy import CURVES
from uamp.paper.names import dataset_name
from uamp.reporting.canvas import panels


def flipped_bits_figure(
    dataset: str,
    correct: Bool[np.ndarray, " nodes"],
    proved: Float[np.ndarray, " nodes"],
    attack: Float[np.ndarray, " nodes"],
) -> Figure:
    figure, ((axes,),) = panels(1, 1, f"{dataset_name(dataset)}: a GCN on the raw bits", size=(6.5, 3.6))
    flips = np.arange(np.quantile(attack[np.isfinite(attack)], 0.98) + 2)
    for method, survives in {"attack": attack > flips[:, None], "linear": proved >= flips[:, None]}.items():
        label, colour, style = CURVES[method]
        axes.plot(
            flips, np.mean(survives & correct, axis=1), label=label, color=colour, linestyle=style, marker="."
        )
    axes.set(
        xlabel="flipped bits, in the whole feature matrix",
        ylabel="test nodes that are right and stay so",
        ylim=(0, 1),
    )
    axes.legend(frameon=False)
    return figure
