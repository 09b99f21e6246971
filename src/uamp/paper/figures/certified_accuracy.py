"""The figures of certified accuracy: against the radius, the flipped bits and the deleted edges."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from jaxtyping import Bool, Float
from matplotlib.axes import Axes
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
TITLE = "Share of test nodes that are right and keep their label up to a radius"
OVERVIEW_COLUMNS = 4


def certified_accuracy_figure(brackets: Sequence[Bracket]) -> Figure:
    """A row for each dataset and a column for each of its models."""
    by_dataset = _by_dataset(brackets)
    figure, grid = panels(len(by_dataset), len(brackets) // len(by_dataset), TITLE, size=(2.2, 1.9))
    for row, (dataset, members) in zip(grid, by_dataset.items(), strict=True):
        for axes, bracket in zip(row, members, strict=True):
            _draw_curves(axes, bracket, members)
            axes.set_title(_model_name(bracket), fontsize="medium")
        row[0].set_ylabel(f"{dataset}\ncertified accuracy")
    for axes in grid[-1]:
        axes.set_xlabel("$L_2$ radius")
    return _with_legend(figure, columns=len(CURVES) if grid.shape[1] > 5 else 2)


def overview_figure(brackets: Sequence[Bracket]) -> Figure:
    """Each dataset's first model, large enough for a page."""
    by_dataset = _by_dataset(brackets)
    columns, title = min(len(by_dataset), OVERVIEW_COLUMNS), f"{TITLE}\n{_model_name(brackets[0])}"
    figure, grid = panels(-(-len(by_dataset) // columns), columns, title, size=(2.4, 2.5))
    for axes, (dataset, members) in zip(grid.flat, by_dataset.items(), strict=False):
        _draw_curves(axes, members[0], members[:1])
        axes.set(title=dataset, xlabel="$L_2$ radius")
    for axes in grid[:, 0]:
        axes.set_ylabel("certified accuracy")
    for axes in grid.flat[len(by_dataset) :]:
        axes.remove()
    return _with_legend(figure, columns=3 if columns == OVERVIEW_COLUMNS else 2)


def _by_dataset(brackets: Sequence[Bracket]) -> dict[str, list[Bracket]]:
    groups = groupby(brackets, lambda bracket: dataset_name(bracket.record["model"]["dataset"]))
    return {dataset: list(members) for dataset, members in groups}


def _model_name(bracket: Bracket) -> str:
    model = bracket.record["model"]
    return f"{ACTIVATION_NAMES[model['activation']]}, {model['layers']} layers"


def _draw_curves(axes: Axes, bracket: Bracket, on_one_scale: Sequence[Bracket]) -> None:
    sizes = _sizes_shown(on_one_scale)
    top = max(np.mean(radii > 0) for each in on_one_scale for radii in each.radii.values())
    for method in (method for method in CURVES if method in bracket.radii):
        label, colour, style = CURVES[method]
        axes.plot(
            sizes, share_beyond(bracket.radii[method], sizes), label=label, color=colour, linestyle=style
        )
    axes.set(xscale="log", xlim=sizes[[0, -1]], ylim=(-0.02 * top, 1.05 * top or 1))
    axes.xaxis.set(major_locator=LogLocator(numticks=4), minor_locator=NullLocator())
    axes.tick_params(labelsize="small")


def _with_legend(figure: Figure, columns: int) -> Figure:
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=columns, frameon=False)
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
