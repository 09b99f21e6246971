"""What all figures share: panels, colours and files."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from uamp.io.artifacts import replacing

# Okabe and Ito's colours, which stay apart under colour-blindness. Each series also gets its own marker.
COLOURS = ["#0072B2", "#E69F00", "#56B4E9", "#CC79A7", "#009E73", "#D55E00", "#000000"]
MARKERS = ["o", "s", "^", "v", "D", "P", "X"]

# Metadata that is left out, so that the same results give the same file.
_STAMPS = {"pdf": "CreationDate", "png": "Software", "svg": "Date"}


def panels(
    rows: int, columns: int, title: str, *, size: tuple[float, float], share: bool = False
) -> tuple[Figure, np.ndarray]:
    """A figure with a grid of axes, each about `size` inches."""
    width, height = max(size[0] * columns, 6.5), size[1] * rows + 0.8
    figure = Figure(figsize=(width, height), layout=ConstrainedLayoutEngine(w_pad=0.12))
    figure.suptitle(title)
    grid = figure.subplots(rows, columns, squeeze=False, sharex=share, sharey=share)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def save_figure(figure: Figure, pdf: Path, png: Path) -> None:
    save_picture(figure, pdf)
    save_picture(figure, png)


def save_picture(figure: Figure, path: Path) -> None:
    kind = path.suffix[1:].lower()
    with replacing(path) as temporary:
        figure.savefig(temporary, format=kind, dpi=130, metadata={_STAMPS[kind]: None})
