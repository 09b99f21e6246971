"""`uamp certify`."""

from argparse import Namespace
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Int

from uamp._util.checks import check_choice, check_delta
from uamp._util.runtime import runtime
from uamp.certificates.certificate import Certificate
from uamp.certificates.certification import METHODS, Method, certify, strongest_method
from uamp.certificates.linear.method import Linear
from uamp.certificates.lipschitz.methods import MomentCertificate
from uamp.certificates.quadratic.method import Quadratic
from uamp.certificates.sampled import Sampled
from uamp.certificates.smoothing.bits import smooth_bits
from uamp.cli import summary
from uamp.cli.outputs import PICTURES, TABLES, check_outputs
from uamp.cli.parser import given
from uamp.cli.problem import Problem, chosen_moments
from uamp.errors import TooLarge, UampError
from uamp.moments.propagation import MomentMethod, propagate
from uamp.moments.result import Moments
from uamp.reporting.node_tables import claim_columns, write_node_table

SMOOTHING = "bit-smoothing"


def run(options: Namespace) -> None:
    check_outputs(options, out=TABLES, plot=PICTURES)
    check_delta(options.delta)
    problem = None if options.method else Problem.read(options)  # A wrong flag should not wait for the files.
    name = strongest_method(*problem.arguments, problem.nodes) if problem else options.method
    method = _chosen_method(options, name)
    moments_by, problem = chosen_moments(options, method), problem or Problem.read(options)
    if problem.model.regression or problem.model.multilabel:
        certificate = _certificate(problem, method, moments_by, options)
        table = problem.named(certificate.to_frame()).assign(**claim_columns(certificate))
    else:
        table, certificate = _certify_in_groups(problem, method, moments_by, options)
        summary.show_risks(table)
    write_node_table(table, options.out)
    summary.show_certificate(table, certificate, problem.noise_in_words, options)


def _chosen_method(options: Namespace, name: str | None) -> Method | None:
    """None stands for smoothing."""
    check_choice(name := name or "linear", [*METHODS, SMOOTHING], "certificate")
    if options.max_units is not None and name != "quadratic":
        raise UampError("`max_units=` needs `method=quadratic`")
    if "confidence" in options and name != "sampled":
        raise UampError("`confidence=` needs `method=sampled`")
    if options.require is not None and name in METHODS and METHODS[name].guarantee == "estimate":
        raise UampError(f"{name} gives estimates, which meet no requirement: `require=` needs a certificate")
    attacker = {"norm": float(options.norm), "limits": options.limits}
    if name == "linear":
        return Linear(**attacker)
    if name == "sampled":
        return Sampled(**attacker, **given(options, ["draws", "confidence", "seed"]))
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
        certificate = _certificate(part, method, moments_by, options)
        tables.append(part.table(moments, moments_by, certificate))
        del moments
    columns = max((table.columns for table in tables), key=len)  # A group may have no true label.
    return pd.concat(tables, ignore_index=True)[columns].fillna({"true_label": ""}), certificate


def _certificate(
    problem: Problem, method: Method | None, moments_by: MomentMethod, options: Namespace
) -> Certificate:
    if method is None:
        if problem.limits:
            raise UampError(f"{SMOOTHING} is for classifiers, and takes no `below=` or `above=`")
        return smooth_bits(*problem.arguments, delta=options.delta, nodes=problem.nodes)
    method = replace(method, moments=moments_by) if isinstance(method, MomentCertificate) else method
    settings = {"delta": options.delta, "nodes": problem.nodes} | problem.limits
    return certify(*problem.arguments, method=method, **settings)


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
