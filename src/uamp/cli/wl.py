"""`uamp wl`."""

from argparse import Namespace
from math import comb

import numpy as np
import pandas as pd

from uamp.cli import summary
from uamp.cli.outputs import TABLES, check_outputs
from uamp.expressiveness.ranks import pairs_within
from uamp.expressiveness.wl import Classes, wl_classes
from uamp.io.graph_sets.graph6 import read_graph6
from uamp.reporting.tables import write_csv

SHOWN_MEMBERS = 12


def run(options: Namespace) -> None:
    check_outputs(options, out=TABLES)
    graphs = [graph for path in options.files for graph in read_graph6(path)]
    classes = wl_classes(graphs, options.k, rounds=options.rounds)
    sizes = np.array([graph.num_nodes for graph in graphs])
    span = " to ".join(f"{size:,}" for size in sorted({sizes.min(), sizes.max()}))
    summary.show("graphs", f"{len(graphs):,}, of {span} nodes")
    until = "until stable" if options.rounds is None else f"stopped after round {options.rounds}"
    summary.show("test", f"{options.k}-WL, {until}")
    pairs, together = comb(len(graphs), 2), pairs_within(classes)
    summary.show("told apart", f"{pairs - together:,} of {pairs:,} pairs")
    if together:
        summary.show(
            "undecided",
            f"{together:,} of {pairs:,} pairs are not told apart, which does not prove them the same graph.\n"
            f"By their places in the input, from 1:\n{_groups(classes)}",
        )
    if options.out:
        table = pd.DataFrame({"graph": np.arange(len(graphs)) + 1, "nodes": sizes, "class": classes})
        write_csv(table, options.out)
        summary.show_written(options.out)


def _groups(classes: Classes) -> str:
    shared = np.flatnonzero(np.bincount(classes) > 1)
    lines = []
    for group in shared[: summary.SHOWN_ROWS]:
        members = np.flatnonzero(classes == group) + 1
        more = f" and {len(members) - SHOWN_MEMBERS:,} more" if len(members) > SHOWN_MEMBERS else ""
        lines.append(", ".join(map(str, members[:SHOWN_MEMBERS])) + more)
    if len(shared) > len(lines):
        lines.append(f"and so on, in {len(shared):,} groups; --out lists all")
    return "\n".join(lines)
