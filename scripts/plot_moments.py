"""Draw Figure 1 for one dataset."""

from pathlib import Path

import pandas as pd

from _job import run
from uamp.paper.figures.main_text import moment_figure
from uamp.paper.tables.rows import moment_rows
from uamp.reporting.canvas import save_figure


def main(moments: list[Path], methods: list[str], calculations: list[str], pdf: Path, png: Path) -> None:
    rows = moment_rows(moments, dict(zip(methods, calculations, strict=True)))
    save_figure(moment_figure(pd.DataFrame(rows)), pdf, png)


if __name__ == "__main__":
    run(main)
