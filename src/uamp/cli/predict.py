"""`uamp predict`."""

from argparse import Namespace
from itertools import compress

import numpy as np
import pandas as pd

from uamp.cli import summary
from uamp.cli.outputs import TABLES, check_outputs
from uamp.cli.problem import Problem
from uamp.reliability.calibration import Prediction
from uamp.reliability.calibration_files import load_calibration
from uamp.reporting.node_tables import write_node_table


def run(options: Namespace) -> None:
    check_outputs(options, out=TABLES)
    problem = Problem.read(options)
    known = load_calibration(options.calibration, problem.model)
    found = known.predict(*problem.arguments[1:3], nodes=problem.nodes)
    table = problem.named(_table(found, problem))
    write_node_table(table, options.out)

    summary.show("calibration", found.guarantee)
    if found.sets is None:
        summary.show("intervals", f"a width of {np.median(table['high'] - table['low']):.3g} in the median")
    else:
        single = summary.share((table["size"] == 1).sum(), len(table))
        summary.show("sets", f"{table['size'].mean():.3g} classes on average, and exactly one for {single}")
    summary.show_written(options.out)


def _table(found: Prediction, problem: Problem) -> pd.DataFrame:
    """A row for each set, or for each interval."""
    model, (rows, width) = problem.model, found.outputs.shape
    columns: dict[str, np.ndarray] = {model.row_kind: found.nodes}
    if model.regression or model.multilabel:
        columns = {model.row_kind: found.nodes.repeat(width), "output": np.tile(np.arange(width), rows)}
    if found.sets is None:
        ends = {"low": found.low, "value": found.outputs, "high": found.high}
        return pd.DataFrame(columns | {name: np.ravel(each) for name, each in ends.items()})  # type: ignore[arg-type]
    sets, classes = found.sets.reshape(-1, found.sets.shape[-1]), problem.data.class_names or []
    members = ["; ".join(compress(["0", "1"] if model.multilabel else classes, each)) for each in sets]
    return pd.DataFrame(columns | {"size": sets.sum(axis=1), "set": members})
