"""`uamp.node_table`: what the noise does to each node's label."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uamp.artifacts import replacing
from uamp.certificates.certificate import Certificate, check_classes
from uamp.certificates.contest import Contest
from uamp.certificates.flips import flip_probability
from uamp.certificates.margins import Margins
from uamp.errors import UampError
from uamp.graph import Graph
from uamp.models.network import Network, check_model
from uamp.moments.result import Moments

_FORMULA = r"^(?![+-]?\d+\.?\d*$)(?=[=+\-@\t\r])"  # Where a spreadsheet would start to calculate.


def node_table(
    model: Network,
    graph: Graph,
    features: ArrayLike,
    moments: Moments,
    certificate: Certificate | None = None,
) -> pd.DataFrame:
    """A row for each of the moments' nodes, with its label's lead over the runner-up and its risk.

    `flip_probability` takes the logits for Gaussian, so it is an estimate. A certificate adds its radii.
    Both it and the moments must be of this model, graph and features.
    """
    check_model(model)
    if not isinstance(moments, Moments) or moments.mean.shape[1] != model.num_classes:
        raise UampError("moments must be this model's, from uamp.propagate")
    check_classes(model.num_classes)
    contest = Contest(model(graph, features)[graph.select(moments.nodes)])
    margins = Margins.of(moments, contest, steepness=np.zeros((1, 1)))
    nearest = np.arange(len(moments.nodes)), contest.margin.argmin(axis=1)
    classes = np.array(model.class_names or range(model.num_classes))
    table = pd.DataFrame(
        {
            "node": graph.names_of(moments.nodes),
            "label": classes[contest.label],
            "runner_up": classes[contest.rivals[nearest]],
            "margin": contest.margin[nearest],
            "margin_mean": margins.mean[nearest],
            "margin_std": np.where(margins.negative_variance, np.nan, np.sqrt(margins.variance[nearest])),
            "flip_probability": flip_probability(moments, margins),
            "moments": moments.method,
        }
    )
    table = table if certificate is None else _with_radii(table, moments, certificate, contest)
    return table.assign(unchecked_import=model.unchecked_import)


def _with_radii(
    table: pd.DataFrame, moments: Moments, certificate: Certificate, contest: Contest
) -> pd.DataFrame:
    if not isinstance(certificate, Certificate) or not np.array_equal(certificate.nodes, moments.nodes):
        raise UampError("the certificate and the moments must cover the same nodes, in the same order")
    # Smoothing's radius is that of its own vote, which says nothing about another label.
    table.insert(2, "radius", np.where(certificate.label == contest.label, certificate.radius, 0))
    return table.assign(
        method=certificate.method,
        guarantee=certificate.guarantee,
        delta=certificate.delta,
        norm=norm_name(certificate.norm),
    )


def norm_name(norm: float) -> str:
    return "L2" if norm == 2 else "Linf"


def with_true_labels(table: pd.DataFrame, labels: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    """`true_label` is empty for a label of -1."""
    joined = table.copy()
    joined.insert(table.columns.get_loc("runner_up"), "true_label", np.array([*classes, ""])[labels])
    return joined


def write_node_table(table: pd.DataFrame, path: Path) -> None:
    """With all digits, because a radius that is rounded up is no longer proved."""
    named = table.columns.intersection(["node", "label", "true_label", "runner_up"])
    texts = {name: table[name].astype(str).str.replace(_FORMULA, "'", regex=True) for name in named}
    with replacing(path) as temporary:
        table.assign(**texts).to_csv(temporary, index=False)
