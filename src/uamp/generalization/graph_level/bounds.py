"""Theorems 3.2 and 3.4 with explicit constants, and the two PAC-Bayes bounds for any model."""

import math
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from uamp._util.checks import check_count, check_delta, check_positive, finite_array, nonnegative_number
from uamp._util.frames import OneRow
from uamp.errors import UampError
from uamp.generalization.graph_level.norms import Norms, exp
from uamp.graphs.graph_dataset import GraphDataset, class_numbers
from uamp.models.graph_level.lecture import LectureModel


def margin_loss(logits: ArrayLike, labels: ArrayLike, *, margin: float = 1.0) -> float:
    """The share of rows in which the true class leads by at most `margin`. At 0, a tie is an error."""
    others = finite_array(logits, "logits")
    if others.ndim != 2 or others.shape[1] < 2 or not others.size:
        raise UampError(f"logits must have a row for each graph and at least two columns, not {others.shape}")
    true = np.arange(len(others)), class_numbers(labels, len(others))
    if true[1].max() >= others.shape[1]:
        raise UampError(f"the class {true[1].max()} has no logit")
    own = others[true]
    others[true] = -np.inf
    return float(np.mean(own <= nonnegative_number(margin, "margin") + others.max(axis=1)))


def pac_bayes_gap(kl: float, sample_size: int, *, delta: float = 0.05, derandomised: bool = False) -> float:
    """How far the true loss can exceed the sample's, for a posterior that is `kl` from the prior.

    The loss is the posterior's mean loss (McAllester). `derandomised` gives Lemma 2.2: how far the error of
    its centre can exceed the margin loss, if most draws move no logit by a quarter of the margin.
    """
    check_delta(delta)
    with np.errstate(divide="ignore"):
        log_kl = np.log(nonnegative_number(kl, "kl"))
    return float(np.exp(log_pac_bayes_gap(log_kl, sample_size, np.log(delta), derandomised=derandomised)))


def log_pac_bayes_gap(log_kl: float, sample_size: int, log_delta: float, *, derandomised: bool) -> float:
    check_count(sample_size, "the sample's size", minimum=2)
    weight, events = (2, 8) if derandomised else (1, 2)
    confidence = np.log(float(events * sample_size)) - log_delta
    total = np.logaddexp(np.log(weight) + log_kl, np.log(confidence))
    return float(total - np.log(2.0 * (sample_size - 1))) / 2


@dataclass(frozen=True)
class MarginBound(OneRow):
    """With probability `1 - delta` over the sample, the error on new graphs is at most `bound`."""

    margin_loss: float
    """The share of the training graphs in which the true class leads by at most the margin."""
    log_gap: float
    """The natural logarithm of what is added to the margin loss."""
    margin: float
    delta: float

    @property
    def bound(self) -> float:
        """The margin loss plus `exp(log_gap)`."""
        return self.margin_loss + exp(self.log_gap)

    @property
    def vacuous(self) -> bool:
        """Whether the bound is at least 1, and so says nothing."""
        return self.bound >= 1


def margin_bound(
    model: LectureModel,
    data: GraphDataset,
    *,
    margin: float = 1.0,
    delta: float = 0.05,
    max_degree: int | None = None,
    feature_norm: float | None = None,
    as_mlp: bool = False,
) -> MarginBound:
    """A `MarginBound` on the error for new graphs: the lecture's Theorem 3.2 for a GCN, or 3.4 for an MPGNN.

    Args:
        data: the sample that the model was trained on.
        max_degree, feature_norm: upper limits that must hold for new graphs too. None takes those of `data`,
            which is enough to show that the bound is vacuous, and an error otherwise.
        as_mlp: the special case d = 1, which holds for a GCN on any graphs.
    """
    norms = Norms.of(model, data, max_degree, feature_norm)
    model.check_data(data, labelled=True)
    check_delta(delta)
    check_positive(margin, "margin")
    if as_mlp and norms.recurrent:
        raise UampError("`as_mlp=True` is for a GraphGCN: an MPGNN's sums grow with the degree")
    found = bound_from(replace(norms, degree=1) if as_mlp else norms, model(data), data.labels, margin, delta)
    if not found.vacuous and (feature_norm is None or (max_degree is None and not as_mlp)):
        raise UampError(
            "a bound below 1 needs limits that new graphs keep too: give `max_degree=` and `feature_norm=`"
        )
    return found


def bound_from(
    norms: Norms,
    logits: Float[np.ndarray, "graphs classes"],
    labels: Int[np.ndarray, " graphs"],
    margin: float,
    delta: float,
) -> MarginBound:
    log_gap = _log_gap(norms, len(labels), np.log(margin), np.log(delta))
    return MarginBound(margin_loss(logits, labels, margin=margin), log_gap, margin, delta)


def _log_gap(norms: Norms, sample_size: int, log_margin: float, log_delta: float) -> float:
    layers, width = norms.layers, norms.width
    # `log_excess` is the logarithm of (beta / beta_0)^l.
    if norms.recurrent:
        log_beta = max(-norms.log_spectral.min(), (norms.log_lambda + norms.log_xi) / layers)
        log_excess = layers * log_beta + norms.log_radius + np.log(2) - log_margin
        log_size = norms.log_radius + (layers + 1) * log_beta + norms.log_weight_norm
        grid_ratio = 1 + 1 / (layers + 1)
    else:
        log_excess = norms.log_reach + np.log(2) - log_margin
        log_size = norms.log_reach + logsumexp(2 * (norms.log_frobenius - norms.log_spectral)) / 2
        grid_ratio = 1 + 1 / layers
    prior = max(1, math.ceil(log_excess / layers / np.log(grid_ratio)))
    tail = width * np.log(4 * len(norms.log_spectral) * width)
    log_kl = np.log(16 * layers**2 * tail) + 4 + 2 * (log_size - log_margin)
    return log_pac_bayes_gap(
        log_kl, sample_size, log_delta - np.log(prior * (prior + 1.0)), derandomised=True
    )
