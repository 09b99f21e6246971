"""Plot the proofs against the ceiling."""

from pathlib import Path

from _job import run
from uamp.paper.figures.ceilings import ceilings_figure
from uamp.reporting.canvas import save_figure
from uamp.reporting.tables import read_csv


def main(table: Path, pdf: Path, png: Path) -> None:
    save_figure(ceilings_figure(read_csv(table)), pdf, png)


if __name__ == "__main__":
    run(main)
