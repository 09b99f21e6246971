"""The command line's figures: radii, and logits with their error bars."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Shaped
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uamp._util.gaussian import clipped_root
from uamp.certificates.certificate import share_beyond
from uamp.moments.result import Moments
from uamp.reporting.canvas import COLOURS, MARKERS, panels

MOST_NODES = 24
MOST_CLASSES = len(COLOURS)


def radii_figure(
    radii: Float[np.ndarray, " nodes"],
    of_labelled: Float[np.ndarray, " labelled"],
    title: str,
    norm: str,
    row_kind: str,
) -> Figure:
    """`of_labelled` has the radii of the nodes with a true label, with 0 where the model is wrong."""
    figure, ((axes,),) = panels(1, 1, _literal(title), size=(7, 3.8))
    end = 1.05 * (radii[np.isfinite(radii)].max(initial=0) or 1)
    curves = {
        f"keep their label (of {len(radii):,})": (radii, "-"),
        f"are right and keep it: certified accuracy (of {len(of_labelled):,})": (of_labelled, "--"),
    }
    sizes, counted = np.linspace(0, end, 1000), norm == "L0"
    for (label, (values, style)), colour in zip(curves.items(), COLOURS, strict=False):
        if len(values):
            above = share_beyond(values, np.ceil(sizes) if counted else sizes, counted=counted)
            axes.plot(sizes, above, style, label=label, color=colour)
    axes.set(xlim=(0, end), ylim=(-0.02, 1.02), ylabel=f"share of the {row_kind}s")
    axes.set_xlabel(
        "number of changed entries" if counted else f"{norm} norm of the change to the whole feature matrix"
    )
    axes.legend(frameon=False)
    return figure


def logits_figure(
    moments: Moments,
    names: Shaped[np.ndarray, " nodes"],
    classes: Sequence[str],
    risk: Float[np.ndarray, " nodes"],
    title: str,
    *,
    regression: bool = False,
) -> Figure:
    """Logits with error bars. If the nodes are many, show some evenly spaced by `risk`, riskiest first."""
    rows = np.arange(len(names))
    if len(rows) > MOST_NODES:
        rows = np.argsort(-risk, kind="stable")[np.linspace(0, len(rows) - 1, MOST_NODES).round().astype(int)]
    figure, ((axes,),) = panels(1, 1, _literal(title), size=(3 + 0.38 * len(rows), 4.2))
    mean, std = moments.mean[rows], clipped_root(moments.variance[rows])
    # Colours go to the classes that lead most often, and the others share grey.
    ranked = np.argsort(-np.bincount(mean.argmax(axis=1), minlength=len(classes)), kind="stable")
    coloured, others = np.sort(ranked[:MOST_CLASSES]), ranked[MOST_CLASSES:]
    places = np.arange(len(rows))[:, None] + (np.arange(len(classes)) - (len(classes) - 1) / 2) * 0.7 / len(
        classes
    )
    series = zip(coloured[:, None], COLOURS, MARKERS, strict=False)
    for columns, colour, marker in [*series, (others, "0.7", ".")][: len(classes)]:
        name = "others" if columns is others else classes[columns[0]]
        x, y, bar = (values[:, columns].ravel() for values in (places, mean, 2 * std))
        # The space keeps a name that starts with an underscore in the legend.
        axes.errorbar(
            x, y, bar, fmt=marker, color=colour, markersize=3.5, elinewidth=1, label=f" {_short(name)}"
        )
    _label_nodes(axes, names[rows].tolist(), len(names), moments.row_kind)
    axes.set_ylabel(f"{'output' if regression else 'logit'}: mean ± 2 standard deviations")
    figure.legend(title="output" if regression else "class", loc="outside right center", frameon=False)
    return figure


def _label_nodes(axes: Axes, names: Sequence[object], total: int, row_kind: str) -> None:
    texts = [_short(name) for name in names]
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if max(map(len, texts)) > 3 else {}
    axes.set_xticks(range(len(texts)), texts, **slant)  # type: ignore[arg-type]
    for shaded in range(0, len(texts), 2):
        axes.axvspan(shaded - 0.5, shaded + 0.5, color="0.95", linewidth=0, zorder=0)
    chosen = (
        f": {len(texts)} of {total:,}, from the most to the least uncertain" if total > len(texts) else ""
    )
    axes.set(xlim=(-0.5, len(texts) - 0.5), xlabel=row_kind + chosen)


def _short(name: object) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return _literal(text if len(text) <= 20 else f"{text[:19]}…")


def _literal(text: str) -> str:
    """Escape dollar signs, which Matplotlib would read as the ends of a formula."""
    return text.replace("$", r"\$")
