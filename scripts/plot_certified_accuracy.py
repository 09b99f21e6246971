"""Draw certified accuracy against the radius."""

from pathlib import Path

from _job import run
from uamp.paper.figures.certified_accuracy import certified_accuracy_figure
from uamp.paper.tables.brackets import load_brackets
from uamp.reporting.canvas import save_figure


def main(
    certificates: list[Path], cohen: list[Path], attacks: list[Path], tuned: list[Path], pdf: Path, png: Path
) -> None:
    save_figure(certified_accuracy_figure(load_brackets(certificates, cohen, attacks, tuned)), pdf, png)


if __name__ == "__main__":
    run(main)
