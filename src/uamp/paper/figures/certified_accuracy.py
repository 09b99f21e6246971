"""The figures of certified accuracy: against the radius, the flipped bits and the deleted edges."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Bool, Float
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from uamp.certificates.certificate import share_beyond
from uamp.paper.names import ACTIVATION_NAMES, dataset_name
from uamp.paper.tables.brackets import Bracket
from uamp.reporting.canvas import COLOURS, panels

CURVES = {
    "attack": ("attack (no proof can be higher)", COLOURS[6], "--"),
    "linear": ("linear (proof)", COLOURS[0], "-"),
    "cohen-tuned": ("smoothed vote, best sigma", COLOURS[5], "-."),
    "cohen": ("smoothed vote, the paper's sigma", COLOURS[4], "-."),
    "node-lipschitz": ("node-lipschitz (estimate)", COLOURS[1], (0, (3, 1))),
    "theorem1": ("Theorem 1 (estimate)", COLOURS[3], ":"),
}


def certified_accuracy_figure(brackets: Sequence[Bracket]) -> Figure:
    """A row for each dataset and a column for each of its models."""
    datasets = len({bracket.record["model"]["dataset"] for bracket in brackets})
    title = "Share of test nodes that are right and keep their label up to a radius"
    figure, grid = panels(datasets, len(brackets) // datasets, title, size=(2.2, 1.9))
    for row, members in zip(grid, np.reshape(np.array(brackets), grid.shape), strict=True):
        sizes = _sizes_shown(members)
        top = max(np.mean(radii > 0) for bracket in members for radii in bracket.radii.values())
        for axes, bracket in zip(row, members, strict=True):
            for method in (method for method in CURVES if method in bracket.radii):
                label, colour, style = CURVES[method]
                accuracy = share_beyond(bracket.radii[method], sizes)
                axes.plot(sizes, accuracy, label=label, color=colour, linestyle=style)
            model = bracket.record["model"]
            axes.set_title(
                f"{ACTIVATION_NAMES[model['activation']]}, {model['layers']} layers", fontsize="medium"
            )
            axes.set(xscale="log", xlim=sizes[[0, -1]], ylim=(-0.02 * top, 1.05 * top or 1))
            axes.xaxis.set(major_locator=LogLocator(numticks=4), minor_locator=NullLocator())
            axes.tick_params(labelsize="x-small")
        row[0].set_ylabel(f"{dataset_name(model['dataset'])}\ncertified accuracy")
    for axes in grid[-1]:
        axes.set_xlabel("$L_2$ radius")
    columns = len(CURVES) if grid.shape[1] > 5 else 2
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=columns, frameon=False
    )
    return figure


def _sizes_shown(brackets: Sequence[Bracket]) -> np.ndarray:
    """The radii to plot, from below the weakest method's usual radius to above nearly all attacks."""
    flipped = [(bracket, np.isfinite(bracket.radii["attack"])) for bracket in brackets]
    each = [radii[shown & (radii > 0)] for bracket, shown in flipped for radii in bracket.radii.values()]
    spans = [np.quantile(radii, [0.25, 0.98]) for radii in each if radii.size] or [np.ones(2)]
    return np.geomspace(np.min(spans) / 3, np.max(spans) * 3, 300)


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


def deleted_edges_figure(dataset: str, arrays: Mapping[str, np.ndarray]) -> Figure:
    """`arrays` are those of the rule `certify_edges`."""
    figure, ((axes,),) = panels(1, 1, f"{dataset_name(dataset)}: a GCN on the raw features", size=(6.5, 3.6))
    deleted = np.arange(arrays["budget"] + 1)
    curves = [
        (("edge_radius (proof)", *CURVES["linear"][1:]), "o", arrays["correct"], arrays["radius"]),
        (("attack on the model", *CURVES["attack"][1:]), "x", arrays["correct"], arrays["attack"] - 1),
    ]
    votes = zip(arrays["drop"], COLOURS[4:], arrays["vote_correct"], arrays["vote_radius"], strict=False)
    for drop, colour, correct, radius in votes:
        curves.append(
            ((f"smoothed vote (another classifier), {drop:.0%} dropped", colour, "-."), ".", correct, radius)
        )
    for (label, colour, style), marker, correct, radius in curves:
        accuracy = np.mean(correct & (radius >= deleted[:, None]), axis=1)
        axes.plot(deleted, accuracy, label=label, color=colour, linestyle=style, marker=marker)
    axes.set(
        xlabel="deleted edges, in the whole graph",
        ylabel="test nodes that are right and stay so",
        xticks=deleted,
        ylim=(0, 1),
    )
    axes.legend(frameon=False, loc="lower left")
    return figure
