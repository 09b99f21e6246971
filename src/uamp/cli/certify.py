"""`uamp certify`."""

from argparse import Namespace
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Int

from uamp._util.checks import check_choice, check_delta
from uamp._util.runtime import runtime
from uamp.certificates.certificate import Certificate
from uamp.certificates.certification import METHODS, Method, certify
from uamp.certificates.linear.method import Linear
from uamp.certificates.quadratic.method import Quadratic
from uamp.certificates.smoothing.bits import smooth_bits
from uamp.cli import summary
from uamp.cli.outputs import PICTURES, TABLES, check_outputs
from uamp.cli.parser import given
from uamp.cli.problem import Problem, chosen_moments
from uamp.errors import TooLarge, UampError
from uamp.models.architectures.binary import as_classifier
from uamp.moments.propagation import MomentMethod, propagate
from uamp.moments.result import Moments
from uamp.reporting.node_tables import write_node_table

SMOOTHING = "bit-smoothing"


def run(options: Namespace) -> None:
    check_outputs(options, out=TABLES, plot=PICTURES)
    check_delta(options.delta)
    method, moments_by = _chosen_method(options), chosen_moments(options)
    problem = Problem.read(options)
    as_classifier(*problem.arguments[:3])
    table, certificate = _certify_in_groups(problem, method, moments_by, options)
    write_node_table(table, options.out)

    summary.show_risks(table)
    summary.show_certificate(table, certificate, problem.noise_in_words, options)


def _chosen_method(options: Namespace) -> Method | None:
    """None stands for smoothing."""
    name = options.method.lower()
    check_choice(name, [*METHODS, SMOOTHING], "certificate")
    if options.max_units is not None and name != "quadratic":
        raise UampError("`max_units=` needs `method=quadratic`")
    if name == "linear":
        return Linear(norm=float(options.norm), limits=options.limits)
    if options.limits or options.norm not in ("2", "0" if name == SMOOTHING else "2"):
        bounds = "counts flipped bits" if name == SMOOTHING else "bounds the L2 norm only"
        flag = "limits=" if options.limits else f"norm={options.norm}"
        raise UampError(f"{name} {bounds}: `{flag}` needs `method=linear`")
    return Quadratic(**given(options, ["max_units"])) if name == "quadratic" else METHODS.get(name)


def _certify_in_groups(
    problem: Problem, method: Method | None, moments_by: MomentMethod, options: Namespace
) -> tuple[pd.DataFrame, Certificate]:
    """The whole table, and the last group's certificate."""
    nodes = problem.model.output_rows(problem.data.graph, problem.nodes)
    tables: list[pd.DataFrame] = []
    groups = _groups(len(nodes), problem.model.num_classes)
    for rows in groups:
        part = problem if len(groups) == 1 else replace(problem, nodes=nodes[rows])
        moments = _moments(part, moments_by, check=not tables)
        if method is None:
            certificate: Certificate = smooth_bits(*part.arguments, delta=options.delta, nodes=part.nodes)
        else:
            method = method if isinstance(method, Linear | Quadratic) else replace(method, moments=moments_by)
            certificate = certify(*part.arguments, method=method, delta=options.delta, nodes=part.nodes)
        tables.append(part.table(moments, moments_by, certificate))
        del moments
    columns = max((table.columns for table in tables), key=len)  # A group may have no true label.
    return pd.concat(tables, ignore_index=True)[columns].fillna({"true_label": ""}), certificate


def _groups(count: int, classes: int) -> list[Int[np.ndarray, " rows"]]:
    """Groups of rows whose covariances, with copies, fit in memory."""
    size = max(1, int(runtime().usual_bytes / (4 * 8 * classes**2)))
    return np.array_split(np.arange(count), -(-count // size))


def _moments(problem: Problem, method: MomentMethod, *, check: bool) -> Moments:
    try:
        if check:
            return problem.checked_moments(method, "moments")
        return propagate(*problem.arguments, method=method, nodes=problem.nodes)
    except TooLarge as error:
        raise UampError(str(error).replace("`method=", "`moments=")) from None
