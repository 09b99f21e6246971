"""`uamp edges`."""

from argparse import Namespace
from itertools import islice

import numpy as np

from uamp.certificates.edges.radius import edge_radius
from uamp.cli import summary
from uamp.cli.outputs import TABLES, check_outputs
from uamp.cli.parser import given
from uamp.cli.problem import Problem
from uamp.errors import UampError
from uamp.io.user_files.values import read_pairs
from uamp.reporting.node_tables import write_node_table


def run(options: Namespace) -> None:
    check_outputs(options, out=TABLES)
    problem = Problem.read(options)
    settings = given(options, ["budget", "per_node", "directed", "work", "delta"]) | problem.limits
    for flag, file in given(options, ["candidates", "protected"]).items():
        if file:
            settings[flag], weights = read_pairs(file, problem.data.graph, problem.data.layout)
            if flag == "candidates" and (weights != 1).any():
                raise UampError(f"{file} has weights, but an added edge always has the weight 1")
    found = edge_radius(*problem.arguments[:3], noise=problem.stated_noise, nodes=problem.nodes, **settings)
    table = found.to_frame()
    if problem.model.multilabel:
        table = table.drop(columns="label", errors="ignore")
    write_node_table(table := problem.named(table), options.out)

    survived = (
        f"{np.mean(found.radius >= count):.1%} survive {count}" for count in range(1, found.budget + 1)
    )
    summary.show("proved", ", ".join(islice(survived, summary.SHOWN_ROWS)))
    broken = table[np.isfinite(found.attack)].sort_values("attack", kind="stable")
    fewest = f". The fewest:\n{summary.first_rows(broken)}" if len(broken) else ""
    summary.show(
        "attack", f"up to {found.budget} changes break {summary.share(len(broken), len(table))}{fewest}"
    )
    summary.show("exact", f"proof and attack meet for {summary.share(found.exact.sum(), len(table))}")
    summary.show_written(options.out)
