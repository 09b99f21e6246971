"""Draw Figure 3 for one dataset."""

from pathlib import Path

from _job import run
from uamp.paper.figures.main_text import continuity_figure
from uamp.reporting.canvas import save_figure


def main(pairs: list[Path], pdf: Path, png: Path) -> None:
    save_figure(continuity_figure(pairs), pdf, png)


if __name__ == "__main__":
    run(main)
