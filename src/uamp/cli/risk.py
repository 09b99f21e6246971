"""`uamp risk`."""

from argparse import Namespace

from uamp.cli import summary
from uamp.cli.outputs import TABLES, check_outputs
from uamp.cli.parser import given
from uamp.cli.problem import Problem
from uamp.reliability.risk import risk
from uamp.reporting.node_tables import write_node_table


def run(options: Namespace) -> None:
    check_outputs(options, out=TABLES)
    problem = Problem.read(options)
    settings = given(options, ["confidence", "runs", "seed"]) | problem.limits
    found = risk(*problem.arguments, nodes=problem.nodes, **settings)
    write_node_table(table := problem.named(found.to_frame()), options.out)

    likeliest = table.sort_values(["resolved", "probability"], ascending=False, kind="stable")
    summary.show(
        "risk",
        f"that {found.event} at any {found.row_kind}: {found.any}\n"
        f"The likeliest, with {100 * found.confidence:g}% intervals:\n"
        + summary.first_rows(likeliest[[found.row_kind, "probability", "low", "high", "resolved"]]),
    )
    if not found.resolved.all():
        unresolved = summary.share((~found.resolved).sum(), len(table))
        summary.show("unresolved", f"{unresolved} are too small to resolve, and have only an upper end")
    summary.show_left_out()
    summary.show_written(options.out)
