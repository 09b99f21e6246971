"""Plot certified accuracy against the number of flipped bits."""

from pathlib import Path

from _job import run
from uamp.io.artifacts import load_arrays
from uamp.paper.figures.certified_accuracy import flipped_bits_figure
from uamp.reporting.canvas import save_figure


def main(radii: Path, dataset: str, pdf: Path, png: Path) -> None:
    arrays = load_arrays(radii)
    save_figure(flipped_bits_figure(dataset, arrays["correct"], arrays["linear"], arrays["attack"]), pdf, png)


if __name__ == "__main__":
    run(main)
