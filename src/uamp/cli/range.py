"""`uamp range`."""

from argparse import Namespace

import numpy as np

from uamp.certificates.ranges.output_range import output_range
from uamp.cli import summary
from uamp.cli.outputs import TABLES, check_outputs
from uamp.cli.problem import Problem
from uamp.reporting.node_tables import write_node_table


def run(options: Namespace) -> None:
    check_outputs(options, out=TABLES)
    problem = Problem.read(options)
    ends = output_range(
        *problem.arguments[:3],
        within=problem.within,
        noise=problem.stated_noise,
        delta=options.delta,
        nodes=problem.nodes,
    )
    write_node_table(table := problem.named(ends.to_frame()), options.out)

    proved, reached = np.median(ends.high - ends.low), np.median(ends.reached_high - ends.reached_low)
    claim = "proved" if ends.delta is None else f"proved at delta {ends.delta:g}"
    widest = table.iloc[np.argsort(table["low"] - table["high"], kind="stable")]
    summary.show(
        "ranges",
        f"the median width is {proved:.3g} as {claim}, and {reached:.3g} as the attack reaches it. "
        f"The widest:\n{summary.first_rows(widest, digits=6)}",
    )
    summary.show_left_out()
    summary.show_written(options.out)
