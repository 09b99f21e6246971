"""`uamp smooth`."""

from argparse import Namespace
from dataclasses import replace

from uamp.certificates.smoothing.bits import smooth_bits
from uamp.certificates.smoothing.cohen import smooth
from uamp.cli import summary
from uamp.cli.outputs import PICTURES, TABLES, check_outputs
from uamp.cli.parser import given
from uamp.cli.problem import Problem
from uamp.errors import UampError
from uamp.models.architectures.binary import as_classifier
from uamp.reporting.node_tables import claim_columns, write_node_table


def run(options: Namespace) -> None:
    check_outputs(options, out=TABLES, plot=PICTURES)
    if [options.sigma, options.noise_flip, options.noise_edges].count(None) != 2:
        raise UampError("give one of `sigma=`, `noise_flip=` and `noise_edges=`")
    problem = Problem.read(options)
    model, graph, features, noise = problem.arguments
    settings = given(options, ["delta", "draws", "seed"])
    if options.sigma is not None:
        problem = replace(problem, noise_in_words=f"the vote under Gaussian noise of std {options.sigma:g}")
        certificate = smooth(model, graph, features, sigma=options.sigma, nodes=problem.nodes, **settings)
    else:
        certificate = smooth_bits(model, graph, features, noise, nodes=problem.nodes, **settings)
    table = certificate.to_frame().assign(
        model_label=as_classifier(model, graph, features)(graph, features)[certificate.nodes].argmax(axis=1),
        **claim_columns(certificate),
    )
    write_node_table(table := problem.named(table), options.out)
    summary.show_certificate(table, certificate, problem.noise_in_words, options, by_vote=True)
