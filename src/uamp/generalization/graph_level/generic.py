"""The margin loss, and the two PAC-Bayes bounds that hold for any model."""

import numpy as np
from numpy.typing import ArrayLike

from uamp._util.checks import check_count, check_delta, finite_array, nonnegative_number
from uamp.errors import UampError
from uamp.graphs.graph_dataset import class_numbers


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
