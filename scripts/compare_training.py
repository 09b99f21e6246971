"""Plot and tabulate certified accuracy for plain and for robust training."""

from pathlib import Path

from _job import run
from uamp.paper.figures.robust_training import robust_training_figure
from uamp.paper.tables.robust_training import load_curves, robust_training_table
from uamp.reporting.canvas import save_figure
from uamp.reporting.tables import write_csv


def main(radii: list[Path], dataset: str, pdf: Path, png: Path, table: Path) -> None:
    curves = load_curves(radii)
    save_figure(robust_training_figure(dataset, curves), pdf, png)
    write_csv(robust_training_table(curves), table)


if __name__ == "__main__":
    run(main)
