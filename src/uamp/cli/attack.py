"""`uamp attack`."""

from argparse import Namespace

import numpy as np

from uamp.attacks.attack import attack
from uamp.cli import summary
from uamp.cli.outputs import TABLES, check_outputs
from uamp.cli.parser import given
from uamp.cli.problem import Problem
from uamp.cli.radii import quartiles
from uamp.errors import UampError
from uamp.io.artifacts import replacing
from uamp.reporting.node_tables import norm_name, write_node_table


def run(options: Namespace) -> None:
    check_outputs(options, out=TABLES, perturbation=[".npy"])
    problem = Problem.read(options)
    noise, nodes = problem.noise if problem.noise_in_words else None, problem.nodes
    if options.perturbation and (noise or nodes is None or len(nodes) > 1):
        raise UampError("`perturbation=` needs one node in `nodes=`, and no noise")
    settings = given(options, ["limits", "delta", "draws", "seed"])
    found = attack(*problem.arguments[:3], norm=float(options.norm), noise=noise, nodes=nodes, **settings)
    table = problem.named(found.to_frame().assign(norm=norm_name(found.norm)))
    write_node_table(table, options.out)

    what = f"the ceiling on proofs at delta {options.delta:g}, an estimate" if noise else "without noise"
    summary.show("attack", f"{what}, {norm_name(found.norm)} norm")
    flipped = found.radius[np.isfinite(found.radius)]
    summary.show(
        "radii", f"a flip was found for {summary.share(len(flipped), len(table))}{quartiles(flipped)[1]}"
    )
    if "true_label" in table:
        summary.show_accuracy(table)
    if options.perturbation:
        with replacing(options.perturbation) as temporary, temporary.open("wb") as file:
            np.save(file, found.perturbation(found.nodes[0]))
    summary.show_written(options.out, options.perturbation)
