"""`uamp propagate`."""

from argparse import Namespace

import numpy as np

from uamp._util.gaussian import clipped_root
from uamp.cli import summary
from uamp.cli.outputs import PICTURES, TABLES, check_outputs
from uamp.cli.problem import Problem, chosen_moments
from uamp.io.artifacts import make_record, save_arrays
from uamp.reporting.node_tables import write_node_table


def run(options: Namespace) -> None:
    check_outputs(options, out=[".npz"], table=TABLES, plot=PICTURES)
    method = chosen_moments(options)
    problem = Problem.read(options)
    moments = problem.checked_moments(method, "method")
    model = problem.model
    names, classes = model.row_names(problem.data.graph, moments.nodes), problem.output_names
    settings = vars(method) | {"name": method.name, "noise": problem.noise_in_words}
    named = {"names": names.astype(str), "classes": classes}
    save_arrays(options.out, make_record(settings), moments.arrays() | named)

    std = clipped_root(moments.variance)
    outputs = "outputs" if model.regression else "logits"
    summary.show(
        outputs, f"standard deviations of {np.median(std):.3g} in the median, {std.max():.3g} at most"
    )
    risk = std.max(axis=1)
    if options.table or not model.regression:
        table = problem.table(moments, method)
        if not model.regression:
            summary.show_risks(table)
            # Many nodes never flip, so the lead in standard deviations breaks ties.
            lead = table["margin"].abs() / table["margin_std"]
            ranks = np.lexsort((-lead.fillna(0), table["flip_probability"])).argsort()
            risk = ranks.reshape(len(risk), -1).max(axis=1)
        if "true_label" in table:
            summary.show_accuracy(table)
        if options.table:
            write_node_table(table, options.table)
    if options.plot:
        from uamp.reporting.canvas import save_picture
        from uamp.reporting.node_figures import logits_figure

        title = f"{outputs.capitalize()} by {moments.method}, {problem.noise_in_words}"
        save_picture(
            logits_figure(moments, names, classes, risk, title, regression=model.regression), options.plot
        )
    summary.show_written(options.out, options.table, options.plot)
