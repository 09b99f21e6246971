"""`uamp.Automatic`: the cheapest way to moments of a given accuracy."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real

import numpy as np
from jaxtyping import Float

from uamp._kernels.simd import padded
from uamp._kernels.threads import one_blas_thread
from uamp._util.checks import check_count
from uamp._util.gaussian import clipped_root
from uamp._util.runtime import check_memory, runtime
from uamp.errors import TooLarge, UampError, notice
from uamp.models.receptive.chunking import field_chunks
from uamp.models.receptive.field import ReceptiveField, centred
from uamp.models.receptive.opaque_field import Field, OpaqueField
from uamp.moments.adaptive.changes import ChangeSampler, Streams, bytes_per_row
from uamp.moments.adaptive.costs import draw_cost
from uamp.moments.adaptive.estimate import Estimate
from uamp.moments.adaptive.linear_part import LinearPart
from uamp.moments.adaptive.stopping import Stopping
from uamp.moments.expansions.method import Expansion
from uamp.moments.result import Accuracy, Moments, joined, rows_of
from uamp.moments.sampling.running_moments import RunningMoments

PAIR_COST = 2.5  # In plain draws: two passes and the linear one, which share their start.
USUAL_PAIRS = 0.08  # Pairs around the linear part, as a share of the plain draws for the same error.
RETRY_BELOW = 4_000  # Draws. A node that had so many keeps its result, with its own standard error.

More = Callable[[int], Iterable[Streams]]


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
            moments = _by_running(field, stopping, rng, whole)
        elif whole:
            moments = _with_all_pairs(field, stopping, rng)
        else:
            groups = field_chunks(field, bytes_per_row(field), "sampling", runtime().usual_bytes)
            moments = joined([_with_retries(field.only(group), stopping, rng) for group in groups])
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
    rows = np.arange(len(field.nodes))
    while latest.draws and latest.draws < min(RETRY_BELOW, stopping.most / 2):
        if not len(rows := rows[stopping.is_open(latest) & field.reached()[rows]]):
            break
        latest = _cheapest(field.only(rows), stopping._replace(least=2 * latest.draws), rng)
        order = np.arange(len(field.nodes))
        order[rows] = len(order) + np.arange(len(rows))
        moments = rows_of(joined([moments, latest]), order)
    return moments


def _cheapest(field: ReceptiveField, stopping: Stopping, rng: np.random.Generator) -> Moments:
    with one_blas_thread():
        if _is_linear(field):
            sampler = ChangeSampler(field, np.float64)
            if part := _linear_part(field, sampler, saved_draws=stopping.gaussian_draws):
                return _exact(field, sampler, part)
        else:
            sampler = ChangeSampler.within(stopping.tolerance, field)
            pairs = max(stopping.least_pairs(len(field.nodes)), USUAL_PAIRS * stopping.gaussian_draws)
            symmetric = field.noise.law is None or field.noise.law.symmetric
            saved = stopping.gaussian_draws - PAIR_COST * pairs
            if symmetric and (part := _linear_part(field, sampler, saved_draws=saved)):
                return _paired(field, sampler, part, stopping, rng)
        return _plain(field, sampler.noiseless, _plain_draws(field, sampler, rng), stopping, whole=False)


def _linear_part(field: ReceptiveField, sampler: ChangeSampler, *, saved_draws: float) -> LinearPart | None:
    """None if it does not fit in memory, or costs more than the plain draws that it saves."""
    part = LinearPart(field, sampler.noise, sampler.dtype)
    saved = saved_draws * draw_cost(sampler.form, sampler.noise.factor)
    return part if part.fits and part.cost() < saved else None


def _exact(field: ReceptiveField, sampler: ChangeSampler, part: LinearPart) -> Moments:
    return _without_error(
        Moments(method="t1", nodes=field.nodes, mean=sampler.noiseless, node_cov=part.node_cov({}))
    )


def _without_error(moments: Moments) -> Moments:
    none = np.zeros(moments.mean.shape)
    return replace(
        moments, approximation=None, accuracy=Accuracy(0.0, 0.0), mean_error=none, std_error=none, draws=0
    )


def _paired(
    field: ReceptiveField,
    sampler: ChangeSampler,
    part: LinearPart,
    stopping: Stopping,
    rng: np.random.Generator,
) -> Moments:
    slopes = sampler.fitted_slopes(rng)
    estimate = Estimate(sampler.noiseless.shape, part.node_cov(slopes))
    more = partial(sampler.batches, sampler.paired(slopes), rng)
    stopping.refine(estimate, more, stopping.least_pairs(len(field.nodes)))
    return _result("antithetic-cv", field, sampler.noiseless, estimate, 2 * estimate.count)


def _result(
    method: str, field: Field, centre: Float[np.ndarray, "nodes classes"], estimate: Estimate, draws: int
) -> Moments:
    accuracy, std_error, mean_error = estimate.errors()
    return Moments(
        method=method,
        nodes=field.nodes,
        mean=centre + estimate.mean,
        node_cov=estimate.node_cov(),
        accuracy=accuracy,
        mean_error=mean_error,
        std_error=std_error,
        draws=draws,
    )


def _with_all_pairs(field: ReceptiveField, stopping: Stopping, rng: np.random.Generator) -> Moments:
    if _is_linear(field):
        with suppress(TooLarge):
            return _without_error(Expansion("t1").moments(field, whole=True))
    check_memory(field.most_rows * bytes_per_row(field), "sampling", "ask for fewer nodes")
    sampler = ChangeSampler.within(stopping.tolerance, field)
    return _plain(field, sampler.noiseless, _plain_draws(field, sampler, rng), stopping, whole=True)


def _by_running(field: OpaqueField, stopping: Stopping, rng: np.random.Generator, whole: bool) -> Moments:
    centre = next(field.noisy_logits(1, rng)).astype(float)

    def more(count: int) -> Iterator[Streams]:
        return ([np.ascontiguousarray(logits - centre)[:, None]] for logits in field.noisy_logits(count, rng))

    return _plain(field, centre, more, stopping, whole=whole)


def _plain_draws(field: ReceptiveField, sampler: ChangeSampler, rng: np.random.Generator) -> More:
    if runtime().device == "cpu" or field.noise.law:
        return partial(sampler.batches, sampler.plain, rng)
    from uamp.moments.sampling.device import outputs_on_device

    return lambda count: ([y - sampler.noiseless[:, None]] for y in outputs_on_device(field, count, rng))


def _plain(
    field: Field, centre: Float[np.ndarray, "nodes classes"], more: More, stopping: Stopping, *, whole: bool
) -> Moments:
    """`more` gives the outputs less `centre`."""
    check_memory(8.0 * whole * centre.size**2, "the full covariance", "ask for fewer nodes")
    estimate = Estimate(centre.shape)
    running = RunningMoments(np.zeros_like(centre), whole=True) if whole else None

    def noted(count: int) -> Iterator[Streams]:
        for (changes,) in more(count):
            if running:
                nodes, draws, classes = changes.shape
                batch = np.zeros((classes, nodes, padded(draws)))
                batch[..., :draws] = changes.transpose(2, 0, 1)
                running.add(draws, batch)
            yield [changes]

    if field.is_noisy:
        stopping.refine(estimate, noted, stopping.least_plain)
        if not estimate.node_cov().any() and estimate.count < stopping.most:  # The noise may act only rarely.
            stopping.refine(estimate, noted, stopping.most)
    else:
        for streams in noted(2):  # They show all there is.
            estimate.add(streams)
    _, _, cov, error = running.finish() if running else [None] * 4
    return replace(
        _result("sampling", field, centre, estimate, estimate.count), cov=cov, standard_error=error
    )


def _is_linear(field: ReceptiveField) -> bool:
    """The mean and covariance of the noise then give those of the outputs exactly."""
    return field.form.is_linear and not (field.noise.law and field.noise.law.approximation)
