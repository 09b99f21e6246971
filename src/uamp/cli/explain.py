"""`uamp explain`."""

from argparse import Namespace

import numpy as np
import pandas as pd

from uamp._util.checks import check_choice
from uamp.cli import summary
from uamp.cli.outputs import TABLES, check_outputs
from uamp.cli.problem import Problem
from uamp.io.user_files.reading import inputs_of
from uamp.moments.explanation import explain
from uamp.reporting.node_tables import write_node_table


def run(options: Namespace) -> None:
    check_outputs(options, out=TABLES)
    problem = Problem.read(options)
    output, names = None, list(problem.data.class_names or [])
    if options.output is not None:
        check_choice(options.output, names, "output")
        output = names.index(options.output)
    found = explain(*problem.arguments, nodes=problem.nodes, output=output)
    write_node_table(table := _named(found.measurements(), problem), options.out)

    how = found.approximation or "exact"
    summary.show(
        "variance", f"{found.variance:.3g}, summed over {np.size(found.node):,} {found.row_kind}s ({how})"
    )
    if len(table):
        best = summary.first_rows(table)
        summary.show("improve", f"making one of these exact would remove its share of that:\n{best}")
    summary.show_written(options.out)


def _named(table: pd.DataFrame, problem: Problem) -> pd.DataFrame:
    """A measurement on an edge is named by the edge's ends."""
    named, graph = table.astype({"source": object, "feature": object}), problem.data.graph
    for name, kind in inputs_of(problem.model).items():
        own, data = table.get("input", name) == np.full(len(table), name), problem.data.inputs[name]
        rows, features = table.loc[own, ["source", "feature"]].to_numpy().T
        if kind == "edge":
            named.loc[own, "source"] = [f"{a} -> {b}" for a, b in graph.names_of(graph.edges[rows])]
        else:
            named.loc[own, "source"] = data.graph.names_of(rows)
        named.loc[own, "feature"] = np.take(data.feature_names, features) if data.feature_names else features
    return named
