"""`uamp.node_table`: what the noise does to each node's label."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from uamp._util.checks import check_count
from uamp._util.deadline import OutOfTime
from uamp._util.frames import frame
from uamp._util.gaussian import clipped_root
from uamp.certificates.certificate import Certificate
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.io.artifacts import replacing
from uamp.models.architectures.binary import TWO_LOGITS, as_classifier, two_logits, without_threshold
from uamp.models.inputs import GivenFeatures
from uamp.models.model import Model, ready_model
from uamp.models.receptive.fingerprint import Fingerprint
from uamp.models.receptive.opaque_field import any_field
from uamp.moments.margins import MarginMoments
from uamp.moments.result import Moments
from uamp.reporting.flips import AT_RISK, Flips, counted_flips, gaussian_flips
from uamp.specification.claim import Claim, Margins, Thresholds, claim_for

_NAMED = ("node", "source", "target", "output", "runner_up", "input", "feature", "set")
_FORMULA = r"^(?![+-]?\d+\.?\d*$)(?=[=+\-@\t\r])"  # Text that a spreadsheet would run as a formula.


def node_table(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    moments: Moments,
    certificate: Certificate | None = None,
    *,
    draws: int | None = None,
    threshold: float = AT_RISK,
    seed: int = 0,
) -> pd.DataFrame:
    """A row for each of the moments' nodes, with its label's lead over the runner-up and its risk.

    `flip_probability` is counted in draws of the moments' noise, and lies between `flip_low` and `flip_high`
    with 95% confidence. A certificate adds its radii. Moments or a certificate of another model, graph or
    features are refused. A regression model gets a row for each output instead, with its 95% interval.
    So does a multi-label model, with the output's label, its margin from the threshold and its risk.

    Args:
        draws: the most for one node. None is 8,000, or 2,000 for an opaque model and for `EdgeNoise`, and
            as few as 125 where draws are costly.
        threshold: a node gets all the draws if fewer cannot tell on which side of this its probability is.
    """
    model = ready_model(model, graph, features)
    check_count(1 if draws is None else draws, "draws", minimum=1)
    check_count(seed, "seed", minimum=0)
    if not isinstance(threshold, Real) or not 0 < threshold < 1:
        raise UampError(f"`threshold=` must lie between 0 and 1, not be {threshold!r}")
    if not isinstance(moments, Moments) or (origin := moments.origin) is None:
        raise UampError("moments must be this model's, from uamp.propagate")
    rows = model.output_rows(graph, moments.nodes)
    fingerprint = Fingerprint.of(model, graph, features, rows)
    if not fingerprint.matches(origin.fingerprint):
        raise UampError("the moments belong to another model, graph or features: run uamp.propagate on these")
    outputs = model(graph, features)[rows]
    if model.regression:
        if certificate is not None:
            raise UampError("a regression's table has no radii: they are in certificate.to_frame()")
        return _by_output(model, graph, moments, _intervals(outputs, moments))
    if certificate is not None:
        if model.has_threshold:  # The certificate is about that too.
            fingerprint = Fingerprint.of(without_threshold(model, graph, features), graph, features, rows)
        _check_certificate(certificate, rows, fingerprint)
    claim = claim_for(model, graph, rows, outputs)
    if isinstance(claim, Thresholds) and model.multilabel:
        table = _multilabel_table(model, graph, features, moments, claim, draws, threshold, seed)
    else:
        margins = Margins(two_logits(model, outputs) if model.has_threshold else outputs)
        table = label_table(model, graph, features, moments, margins, draws, threshold, seed)
    return table if certificate is None else _with_radii(table, certificate, claim)


def label_table(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    moments: Moments,
    margins: Margins,
    draws: int | None,
    threshold: float,
    seed: int,
    *,
    counting: bool = True,
) -> pd.DataFrame:
    """A classifier's `node_table`, unchecked. Out of time, the flips are NaN."""
    assert moments.origin
    errors, noise = moments.relative_error, moments.origin.noise
    if model.num_classes == 1:
        cov = TWO_LOGITS.T @ moments.node_cov @ TWO_LOGITS
        moments = replace(moments, mean=two_logits(model, moments.mean), node_cov=cov, cov=None)
    noisy = MarginMoments.of(moments, margins)
    is_exact = moments.is_gaussian and model.num_labels == 2
    flips = Flips.exact(gaussian_flips(noisy)[:, 0] if is_exact else np.full(len(moments.nodes), np.nan))
    if counting and not is_exact:
        with suppress(OutOfTime):
            field = any_field(as_classifier(model, graph, features), graph, features, noise, moments.nodes)
            flips = counted_flips(field, margins, draws, threshold, seed)
    nearest = np.arange(len(moments.nodes)), margins.values.argmin(axis=1)
    classes = np.array(model.class_names or range(model.num_labels))
    return frame(
        {
            **row_columns(model, graph, moments.nodes),
            "label": classes[margins.label],
            "runner_up": classes[margins.runner_up],
            "margin": margins.values[nearest],
            "margin_mean": noisy.mean[nearest],
            "margin_std": np.where(noisy.negative_variance, np.nan, np.sqrt(noisy.variance[nearest])),
            **_flip_columns(flips),
            "moments": moments.method,
            "moments_error": errors,
        }
    )


def _multilabel_table(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    moments: Moments,
    claim: Thresholds,
    draws: int | None,
    threshold: float,
    seed: int,
) -> pd.DataFrame:
    assert moments.origin
    noisy = MarginMoments.of(moments, claim)
    if moments.is_gaussian:
        flips = Flips.exact(gaussian_flips(noisy))
    else:
        field = any_field(model, graph, features, moments.origin.noise, moments.nodes)
        flips = counted_flips(field, claim, draws, threshold, seed)
    numbers = {
        "label": claim.label,
        "margin": claim.values,
        "margin_mean": noisy.mean,
        "margin_std": np.where(moments.variance < 0, np.nan, np.sqrt(noisy.variance)),
    }
    return _by_output(model, graph, moments, numbers | _flip_columns(flips))


def _flip_columns(flips: Flips) -> dict[str, np.ndarray]:
    return {f"flip_{name}": column for name, column in flips._asdict().items()}


def row_columns(model: Model, graph: Graph, rows: np.ndarray) -> dict[str, np.ndarray]:
    """The columns that say which row is meant. An edge has its ends beside its number."""
    names: dict[str, np.ndarray] = {model.row_kind: model.row_names(graph, rows)}
    if model.row_kind == "edge":
        names["source"], names["target"] = graph.names_of(graph.edges[rows].T)
    return names


def _intervals(outputs: Float[np.ndarray, "rows outputs"], moments: Moments) -> dict[str, np.ndarray | None]:
    low, high = moments.interval()
    return {
        "value": outputs,
        "mean": moments.mean,
        "std": clipped_root(moments.variance),
        "low": low,
        "high": high,
        "mean_error": moments.mean_error,
        "std_error": moments.std_error,
    }


def _by_output(
    model: Model, graph: Graph, moments: Moments, numbers: Mapping[str, np.ndarray | None]
) -> pd.DataFrame:
    """A row for each output of each node."""
    (rows, width), names = moments.mean.shape, row_columns(model, graph, moments.nodes)
    return pd.DataFrame(
        {key: np.repeat(each, width) for key, each in names.items()}
        | {"output": np.tile(model.class_names or range(width), rows)}
        | {key: each.ravel() for key, each in numbers.items() if each is not None}
    ).assign(moments=moments.method)


def _check_certificate(certificate: Certificate, rows: np.ndarray, fingerprint: Fingerprint) -> None:
    if not isinstance(certificate, Certificate) or not np.array_equal(certificate.nodes, rows):
        raise UampError("the certificate and the moments must cover the same nodes, in the same order")
    if not fingerprint.matches(certificate.fingerprint):
        raise UampError("the certificate belongs to another model, graph or features: certify these")


def _with_radii(table: pd.DataFrame, certificate: Certificate, claim: Claim) -> pd.DataFrame:
    """All of a node's rows get its radius."""
    each = len(table) // len(certificate.nodes)
    table.insert(list(table).index("label") + 1, "radius", radius_for(certificate, claim.label).repeat(each))
    return table.assign(**claim_columns(certificate, each))


def claim_columns(certificate: Certificate, each: int = 1) -> dict[str, Any]:
    """What the radii claim, for a table with so many rows for each node."""
    method = certificate.method if certificate.proved_by is None else certificate.proved_by.repeat(each)
    columns = {"method": method, "guarantee": certificate.guarantee, "delta": certificate.delta}
    sure = {} if certificate.confidence is None else {"confidence": certificate.confidence}
    return columns | sure | {"norm": norm_name(certificate.norm)}


def radius_for(certificate: Certificate, label: np.ndarray | None) -> Float[np.ndarray, " nodes"]:
    """Smoothing certifies its own majority vote, which says nothing if the model's label differs."""
    same = np.reshape(certificate.label == label, (len(certificate.nodes), -1)).all(axis=1)
    return np.where(same, certificate.radius, 0)


def norm_name(norm: float) -> str:
    return f"L{norm:g}"


def with_true_labels(table: pd.DataFrame, labels: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    """`true_label` is empty for a label of -1."""
    joined = table.copy()
    joined.insert(2 + ("radius" in table), "true_label", np.array([*classes, ""])[labels])
    return joined


def write_node_table(table: pd.DataFrame, path: Path) -> None:
    """Write the table with all digits, because a radius that is rounded up is no longer proved."""
    named = [name for name in table if name in _NAMED or name.endswith("label")]
    texts = {name: table[name].astype(str).str.replace(_FORMULA, "'", regex=True) for name in named}
    with replacing(path) as temporary:
        table.assign(**texts).to_csv(temporary, index=False)
