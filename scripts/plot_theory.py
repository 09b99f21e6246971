"""Draw one figure of the target `theory`."""

from pathlib import Path

from _job import run
from uamp.paper.lecture.figures import FIGURES
from uamp.reporting.canvas import save_figure
from uamp.reporting.tables import read_csv


def main(table: Path, pdf: Path, png: Path) -> None:
    save_figure(FIGURES[png.stem](read_csv(table)), pdf, png)


if __name__ == "__main__":
    run(main)
