"""`uamp attack`."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from uamp.attacks.attack import attack
from uamp.cli import summary
from uamp.cli.outputs import TABLES, check_outputs
from uamp.cli.parser import given
from uamp.cli.problem import Problem
from uamp.errors import UampError
from uamp.io.artifacts import make_record, replacing, save_arrays
from uamp.models.inputs import GivenFeatures
from uamp.reporting.node_tables import norm_name, write_node_table


def run(options: Namespace) -> None:
    check_outputs(options, out=TABLES, perturbation=[".npy", ".npz"])
    problem = Problem.read(options)
    noise, nodes = problem.stated_noise, problem.nodes
    if options.perturbation and (noise or nodes is None or len(nodes) > 1):
        raise UampError("`perturbation=` needs one node in `nodes=`, and no noise")
    if (
        options.perturbation
        and len(problem.data.inputs) > 1
        and options.perturbation.suffix.lower() != ".npz"
    ):
        raise UampError("this model has several inputs, so `perturbation=` must end in .npz")
    settings = given(options, ["limits", "delta", "draws", "seed"]) | problem.limits
    found = attack(*problem.arguments[:3], norm=float(options.norm), noise=noise, nodes=nodes, **settings)
    table = problem.named(found.to_frame().assign(norm=norm_name(found.norm)))
    write_node_table(table, options.out)

    what = f"the ceiling on proofs at delta {options.delta:g}, an estimate" if noise else "without noise"
    summary.show("attack", f"{what}, {norm_name(found.norm)} norm")
    flipped = found.radius[np.isfinite(found.radius)]
    broken = "a way past a limit" if problem.model.regression else "a flip"
    summary.show(
        "radii",
        f"{broken} was found for {summary.share(len(flipped), len(table))}{summary.quartiles(flipped)[1]}",
    )
    if "true_label" in table:
        summary.show_accuracy(table)
    if options.perturbation:
        _save_perturbation(found.perturbation(found.nodes[0]), problem, options.perturbation)
    summary.show_written(options.out, options.perturbation)


def _save_perturbation(change: GivenFeatures, problem: Problem, path: Path) -> None:
    """An .npz file has an array for each input, and the edges if rows stand for them."""
    stack = problem.model.stack_on(problem.data.graph)
    parts = stack.split(stack.matrix(change))
    if path.suffix.lower() == ".npz":
        save_arrays(
            path, make_record({}), {"edge_index": stack.graph.edges.T if stack.has_edges else None} | parts
        )
        return
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.save(file, parts.popitem()[1])
