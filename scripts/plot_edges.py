"""Plot certified accuracy against the number of deleted edges."""

from pathlib import Path

from _job import run
from uamp.io.artifacts import load_arrays
from uamp.paper.figures.certified_accuracy import deleted_edges_figure
from uamp.reporting.canvas import save_figure


def main(radii: Path, dataset: str, pdf: Path, png: Path) -> None:
    save_figure(deleted_edges_figure(dataset, load_arrays(radii)), pdf, png)


if __name__ == "__main__":
    run(main)
