"""Tabulate GIN's cross-validation."""

from pathlib import Path

import pandas as pd

from _job import run
from uamp.io.artifacts import load_arrays, load_record
from uamp.models.graph_level.fitting import CrossValidation
from uamp.paper.lecture.gin import accuracy_row, curve_rows
from uamp.reporting.tables import write_csv


def main(runs: list[Path], out: Path, curves: Path) -> None:
    results = [(load_record(path), CrossValidation(**load_arrays(path))) for path in runs]
    write_csv(pd.DataFrame(accuracy_row(*result) for result in results), out)
    write_csv(pd.concat(curve_rows(*result) for result in results), curves)


if __name__ == "__main__":
    run(main)
