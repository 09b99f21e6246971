"""Draw certified accuracy against the radius."""

from pathlib import Path

from _job import run
from uamp.paper.figures.certified_accuracy import certified_accuracy_figure, overview_figure
from uamp.paper.tables.brackets import load_brackets
from uamp.reporting.canvas import save_figure, save_picture


def main(
    certificates: list[Path],
    cohen: list[Path],
    attacks: list[Path],
    tuned: list[Path],
    pdf: Path,
    png: Path,
    overview: Path,
) -> None:
    brackets = load_brackets(certificates, cohen, attacks, tuned)
    save_figure(certified_accuracy_figure(brackets), pdf, png)
    save_picture(overview_figure(brackets), overview)


if __name__ == "__main__":
    run(main)
