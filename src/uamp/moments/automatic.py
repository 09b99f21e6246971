"""`uamp.Automatic`: the cheapest way to moments of a given accuracy."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from uamp._kernels.threads import one_blas_thread
from uamp._util.checks import check_count
from uamp._util.gaussian import clipped_root
from uamp._util.progress import progress
from uamp._util.runtime import runtime
from uamp.errors import TooLarge, UampError, notice
from uamp.models.receptive.field import ReceptiveField, centred
from uamp.models.receptive.opaque_field import Field, OpaqueField
from uamp.moments.expansions.method import Expansion
from uamp.moments.result import PER_NODE, Accuracy, Moments, joined, with_accuracy
from uamp.moments.sampling.estimate import Estimate
from uamp.moments.sampling.linear_part import LinearPart
from uamp.moments.sampling.mean_slopes import mean_linear_form, slope_bytes
from uamp.moments.sampling.passes import ENTRY_COST, Streams
from uamp.moments.sampling.sampler import (
    LEAST_BATCHES,
    SLIGHT_COST,
    Runs,
    Sampler,
    draw_cost,
    field_work,
    groups,
    output_width,
)

PAIR_COST = 2.5  # In plain draws: two passes and the linear one, which share their start.
USUAL_PAIRS = 0.08  # Pairs around the linear part, as a share of the plain draws for the same error.
PILOT_PAIRS = 8  # Slopes from n pairs leave about `1 + 1 / n` times the residual of the best ones.
PILOT_DRAWS = 8
RETRY_BELOW = 4_000  # Draws. A node that had so many keeps its result, with its own standard error.
RETRY_SHARE = 0.25  # Of the work of plain sampling. A retry that costs more is left out, unless it is slight.
MEAN_ALLOWANCE = np.sqrt(2)  # Plain draws of a Gaussian miss the mean by so much more than the deviation.
MOST_GROWTH = 4  # In one round. An early estimate of the error can be far too high.
OVERSHOOT = 1.03  # It spares a last round of a few draws.
MOST_DRAWS = 16  # Times what a Gaussian needs. Rare events could otherwise keep it going for ever.
LEAST_DRAWS = 32
LEAST_NUMBERS = 2**14  # An error is estimated from all outputs' draws, so few independent ones need more.
OWN_ALLOWANCE = 2.5  # A single output may miss the tolerance by this factor.

More = Callable[[int], Iterable[Streams]]
"""It gives at least so many new draws or pairs."""


class Stopping(NamedTuple):
    tolerance: float
    least: int = LEAST_DRAWS
    """Draws or pairs."""
    limit: int | None = None

    @property
    def gaussian_draws(self) -> float:
        """So many plain draws give a Gaussian's standard deviation to the tolerance."""
        return 1 / (2 * self.tolerance**2)

    @property
    def least_plain(self) -> int:
        return max(self.least, int(self.gaussian_draws / 2))

    @property
    def most(self) -> int:
        return self.limit or MOST_DRAWS * max(2 * LEAST_DRAWS, int(self.gaussian_draws))

    def least_pairs(self, dimension: float) -> int:
        return max(self.least, int(min(LEAST_NUMBERS / dimension, self.gaussian_draws / 4)))

    def is_open(self, moments: Moments) -> Bool[np.ndarray, " nodes"]:
        """The nodes with an output whose own error is too large, and those that no draw has moved."""
        error = moments.relative_error
        assert error is not None
        return (error > OWN_ALLOWANCE * self.tolerance) | ~moments.variance.any(axis=1)

    def excess(self, accuracy: Accuracy) -> float:
        """Above 1, the tolerance is missed."""
        return max(accuracy.std, accuracy.mean / MEAN_ALLOWANCE) / self.tolerance

    def refine(self, estimate: Estimate, more: More, least: int, expected: float) -> None:
        """Draw in rounds, until the estimated error is within the tolerance."""
        wanted = least
        with progress("sampling", int(max(least, expected)), "draws") as advance:
            while wanted > estimate.count:
                for streams in more(wanted - estimate.count):
                    estimate.add(streams)
                    advance(streams[0].shape[1])
                excess = self.excess(estimate.errors()[0])
                needed = (
                    int(estimate.count * min(OVERSHOOT * excess**2, MOST_GROWTH)) + 1 if excess > 1 else 0
                )
                wanted = min(self.most, max(needed, self.least_pairs(estimate.dimension)))


@dataclass(frozen=True, kw_only=True)
class Automatic:
    """The method `auto`. It samples until the standard deviations' estimated error is within `tolerance`.

    Where that is cheaper, it computes the covariance of the model's linear part exactly, and samples only
    the rest, in antithetic pairs. A model without an activation then needs no draws. Nodes with an output
    that is still off by 2.5 times the tolerance get more draws. The result's `method` names the way that it
    took, and `std_error` and `mean_error` have each output's standard errors.

    Args:
        tolerance: the error, relative to the standard deviations.
    """

    tolerance: float = 0.02
    seed: int = 0

    name = "auto"

    def __post_init__(self) -> None:
        if not isinstance(self.tolerance, Real) or not 1e-6 <= self.tolerance < 1:
            raise UampError(f"`tolerance=` must be at least 1e-6 and below 1, not {self.tolerance!r}")
        check_count(self.seed, "seed", minimum=0)

    def moments(self, field: Field, *, whole: bool) -> Moments:
        field, rng, stopping = centred(field), np.random.default_rng(self.seed), Stopping(self.tolerance)
        if isinstance(field, OpaqueField):
            moments = _plain(Runs(field, 1), stopping, rng, whole=whole)
        elif whole:
            moments = _with_all_pairs(field, stopping, rng)
        else:
            parts = (field.only(np.arange(rows.start, rows.stop)) for rows in groups(field))
            moments = joined([_with_retries(part, stopping, rng) for part in parts])
        assert moments.accuracy
        if stopping.excess(moments.accuracy) > 1:
            notice(
                f"after {moments.draws:,} draws the standard deviations are still off by about "
                f"{moments.accuracy.std:.1%}, because rare draws make up much of the variance"
            )
        return _with_unseen_errors(moments, self.tolerance)


def _with_unseen_errors(moments: Moments, tolerance: float) -> Moments:
    """An output's own draws may all have missed a kink, so none counts as better than the typical one."""
    if not moments.draws:
        return moments
    assert moments.accuracy
    std, shares = clipped_root(moments.variance), np.clip(moments.accuracy, 0.5 / moments.draws, tolerance)
    floors = zip(("std_error", "mean_error"), shares, strict=True)
    return replace(moments, **{name: np.maximum(vars(moments)[name], share * std) for name, share in floors})


def _with_retries(field: ReceptiveField, stopping: Stopping, rng: np.random.Generator) -> Moments:
    """An output with little variance hardly counts in the error of all, so its node is sampled anew."""
    moments = latest = _cheapest(field, stopping, rng)
    rows, most = np.arange(len(field.nodes)), min(RETRY_BELOW, stopping.most)
    allowed = RETRY_SHARE * stopping.gaussian_draws * field_work(field).cost + RETRY_BELOW * SLIGHT_COST
    while latest.draws and latest.draws < most:
        if not len(rows := rows[stopping.is_open(latest) & field.reached[rows]]):
            break
        part = field.only(rows)
        if (allowed := allowed - 2 * latest.draws * field_work(part).cost) < 0:
            break
        latest = _cheapest(part, stopping._replace(least=min(2 * latest.draws, most), limit=most), rng)
        for name in PER_NODE[1:]:
            vars(moments)[name][rows] = vars(latest)[name]
        method = " and ".join(sorted({*moments.method.split(" and "), latest.method}))
        moments = with_accuracy(replace(moments, method=method, draws=latest.draws))
    return moments


def _cheapest(field: ReceptiveField, stopping: Stopping, rng: np.random.Generator) -> Moments:
    """The linear part is computed if it fits in memory, and costs less than the plain draws that it saves."""
    linear, (nodes, classes) = _is_linear(field), (len(field.nodes), output_width(field))
    with one_blas_thread():
        sampler = Sampler(field, 0 if linear else stopping.tolerance, LEAST_BATCHES * stopping.least)
        least = stopping.least_pairs(nodes)
        pairs = 0 if linear else max(least, USUAL_PAIRS * stopping.gaussian_draws)
        of_a_draw = draw_cost(field, sampler.noise) + nodes * classes * (classes + 5) * ENTRY_COST
        saved = (stopping.gaussian_draws - PAIR_COST * pairs) * of_a_draw
        applies = linear or field.noise.law is None or field.noise.law.symmetric
        form = None
        if field.form.beyond_activations:
            applies = (
                applies and saved > 0 and field.is_noisy and slope_bytes(field) < runtime().usual_bytes / 2
            )
            form = mean_linear_form(field, PILOT_DRAWS, rng) if applies else None
        if not (applies and (part := LinearPart(sampler, form)).fits and part.cost() < saved):
            return _plain(sampler, stopping, rng, whole=False)
        if linear:
            mean = sampler.noiseless[:, 0]
            return _without_error(
                Moments(method="t1", nodes=field.nodes, mean=mean, node_cov=part.node_cov({}))
            )
        slopes = None if form else sampler.fitted_slopes(PILOT_PAIRS, rng)
        estimate = Estimate((nodes, classes), part.node_cov(slopes or {}))
        stopping.refine(estimate, _more(sampler, rng, slopes=slopes, linear=form, paired=True), least, least)
        return _result("antithetic-cv", sampler, estimate, 2 * estimate.count)


def _with_all_pairs(field: ReceptiveField, stopping: Stopping, rng: np.random.Generator) -> Moments:
    if _is_linear(field):
        with suppress(TooLarge):
            return _without_error(Expansion("t1").moments(field, whole=True))
    groups(field, together=True)  # It refuses what does not fit.
    return _plain(Sampler(field, stopping.tolerance, stopping.least_plain), stopping, rng, whole=True)


def _plain(sampler: Runs, stopping: Stopping, rng: np.random.Generator, *, whole: bool) -> Moments:
    field, more = sampler.field, _more(sampler, rng)
    estimate = Estimate((len(field.nodes), output_width(field)), whole=whole)
    if field.is_noisy:
        stopping.refine(estimate, more, stopping.least_plain, stopping.gaussian_draws)
        if not estimate.errors()[2].any():  # The noise may act only rarely.
            stopping.refine(estimate, more, stopping.most, stopping.most)
    else:
        stopping.refine(estimate, more, 2, 2)  # They show all there is.
    return _result("sampling", sampler, estimate, estimate.count)


def _more(sampler: Runs, rng: np.random.Generator, **options: Any) -> More:
    return lambda count: sampler.changes(count + -count % sampler.batch, rng, **options)


def _result(method: str, sampler: Runs, estimate: Estimate, draws: int) -> Moments:
    accuracy, std_error, mean_error = estimate.errors()
    mean, node_cov, cov, error = estimate.finish()
    return Moments(
        method=method,
        nodes=sampler.field.nodes,
        mean=(sampler.noiseless + mean[:, None])[:, 0],
        node_cov=node_cov,
        cov=cov,
        standard_error=None if cov is None else error,
        accuracy=accuracy,
        mean_error=mean_error,
        std_error=std_error,
        draws=draws,
    )


def _without_error(moments: Moments) -> Moments:
    none = np.zeros(moments.mean.shape)
    return replace(
        moments, approximation=None, accuracy=Accuracy(0.0, 0.0), mean_error=none, std_error=none, draws=0
    )


def _is_linear(field: ReceptiveField) -> bool:
    """The mean and covariance of the noise then give those of the outputs exactly."""
    return field.form.is_linear and not (field.noise.law and field.noise.law.approximation)
