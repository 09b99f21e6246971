"""Draw Figure 2 for one dataset."""

from pathlib import Path

from _job import run
from uamp.io.stored_data import load_dataset
from uamp.paper.figures.main_text import radius_figure
from uamp.reporting.canvas import save_figure


def main(radii: list[Path], dataset: Path, pdf: Path, png: Path) -> None:
    save_figure(radius_figure(radii, load_dataset(dataset).features), pdf, png)


if __name__ == "__main__":
    run(main)
