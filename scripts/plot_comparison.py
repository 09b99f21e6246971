"""Plot a table's quantities against the paper's."""

from pathlib import Path

from _job import run
from uamp.paper.figures.against_print import comparison_figure
from uamp.reporting.canvas import save_figure
from uamp.reporting.tables import read_csv


def main(comparison: Path, pdf: Path, png: Path) -> None:
    save_figure(comparison_figure(read_csv(comparison), comparison.stem), pdf, png)


if __name__ == "__main__":
    run(main)
