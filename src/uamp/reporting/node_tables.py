"""`uamp.node_table`: what the noise does to each node's label."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import ArrayLike

from uamp._util.gaussian import clipped_root
from uamp.certificates.certificate import Certificate
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.io.artifacts import replacing
from uamp.models.architectures.binary import TWO_LOGITS
from uamp.models.model import Model, ready_model
from uamp.moments.flip_probability import flip_probability
from uamp.moments.margins import MarginMoments
from uamp.moments.result import Moments
from uamp.specification.margins import Margins

_FORMULA = r"^(?![+-]?\d+\.?\d*$)(?=[=+\-@\t\r])"  # Text that a spreadsheet would run as a formula.


def node_table(
    model: Model,
    graph: Graph,
    features: ArrayLike,
    moments: Moments,
    certificate: Certificate | None = None,
) -> pd.DataFrame:
    """A row for each of the moments' nodes, with its label's lead over the runner-up and its risk.

    `flip_probability` takes the logits for Gaussian, so it is an estimate. A certificate adds its radii.
    The certificate and the moments must both come from this model, graph and features. A regression model
    gets a row for each output instead, with its 95% interval.
    """
    model = ready_model(model, graph, features)
    if not isinstance(moments, Moments) or moments.mean.shape[1] != model.num_classes:
        raise UampError("moments must be this model's, from uamp.propagate")
    rows = model.output_rows(graph, moments.nodes)
    outputs = model(graph, features)[rows]
    names = {"graph" if model.is_pooled(graph) else "node": model.row_names(graph, rows)}
    if model.regression:
        if certificate is not None:
            raise UampError("a regression model has no labels, and so no certificate")
        return _intervals(names, outputs, moments, model.class_names)
    if model.num_classes == 1:
        outputs, cov = outputs @ TWO_LOGITS, TWO_LOGITS.T @ moments.node_cov @ TWO_LOGITS
        moments = replace(moments, mean=moments.mean @ TWO_LOGITS, node_cov=cov, cov=None)
    margins = Margins(outputs)
    noisy = MarginMoments.of(moments, margins)
    nearest = np.arange(len(moments.nodes)), margins.values.argmin(axis=1)
    classes = np.array(model.class_names or range(model.num_labels))
    table = pd.DataFrame(
        {
            **names,
            "label": classes[margins.label],
            "runner_up": classes[margins.runner_up],
            "margin": margins.values[nearest],
            "margin_mean": noisy.mean[nearest],
            "margin_std": np.where(noisy.negative_variance, np.nan, np.sqrt(noisy.variance[nearest])),
            "flip_probability": flip_probability(moments, margins),
            "moments": moments.method,
        }
    )
    return table if certificate is None else _with_radii(table, moments, certificate, margins)


def _intervals(
    names: dict[str, np.ndarray],
    outputs: Float[np.ndarray, "rows outputs"],
    moments: Moments,
    columns: Sequence[str] | None,
) -> pd.DataFrame:
    """A row for each output of each node."""
    (rows, width), (low, high) = outputs.shape, moments.interval()
    numbers = {
        "value": outputs,
        "mean": moments.mean,
        "std": clipped_root(moments.variance),
        "low": low,
        "high": high,
    }
    return pd.DataFrame(
        {key: np.repeat(each, width) for key, each in names.items()}
        | {"output": np.tile(columns or range(width), rows)}
        | {key: each.ravel() for key, each in numbers.items()}
    ).assign(moments=moments.method)


def _with_radii(
    table: pd.DataFrame, moments: Moments, certificate: Certificate, margins: Margins
) -> pd.DataFrame:
    if not isinstance(certificate, Certificate) or not np.array_equal(certificate.nodes, moments.nodes):
        raise UampError("the certificate and the moments must cover the same nodes, in the same order")
    table.insert(2, "radius", radius_for(certificate, margins.label))
    return table.assign(
        method=certificate.method if certificate.proved_by is None else certificate.proved_by,
        guarantee=certificate.guarantee,
        delta=certificate.delta,
        norm=norm_name(certificate.norm),
    )


def radius_for(certificate: Certificate, label: np.ndarray) -> Float[np.ndarray, " nodes"]:
    """Smoothing certifies its own majority vote, which says nothing if the model's label differs."""
    return np.where(certificate.label == label, certificate.radius, 0)


def norm_name(norm: float) -> str:
    return f"L{norm:g}"


def with_true_labels(table: pd.DataFrame, labels: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    """`true_label` is empty for a label of -1."""
    joined = table.copy()
    joined.insert(2 + ("radius" in table), "true_label", np.array([*classes, ""])[labels])
    return joined


def write_node_table(table: pd.DataFrame, path: Path) -> None:
    """Write the table with all digits, because a radius that is rounded up is no longer proved."""
    named = [name for name in table if name in ("node", "output", "runner_up") or name.endswith("label")]
    texts = {name: table[name].astype(str).str.replace(_FORMULA, "'", regex=True) for name in named}
    with replacing(path) as temporary:
        table.assign(**texts).to_csv(temporary, index=False)
