"""Moments from random draws, streamed in batches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from uamp._util.checks import check_count
from uamp._util.runtime import check_memory, runtime
from uamp.errors import TooLarge, UampError
from uamp.models.receptive.field import ReceptiveField, centred
from uamp.models.receptive.opaque_field import Field, OpaqueField
from uamp.moments.covariance.base import Covariance
from uamp.moments.covariance.plan import Plan
from uamp.moments.covariance.stacking import StackedActivations
from uamp.moments.expansions.rules import Expandable, State, linear_response, propagated
from uamp.moments.result import Moments, joined
from uamp.moments.sampling.batch_forward import Batch, BatchForward, BatchTangent, Slopes
from uamp.moments.sampling.draws import Batches, Draws, bytes_per_row, sampled_groups
from uamp.moments.sampling.opaque import opaque_moments
from uamp.moments.sampling.running_moments import RunningMoments

PILOT_DRAWS = 512  # Or one batch, if that is less.


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """The method `sampling`: the sample mean and the unbiased sample covariance of the logits.

    With `control_variate`, it is `sampling-cv`. The same draws then also pass through the network linearised
    with slopes E f'. Its moments are known exactly, so the sampling error of those is known too, and is
    subtracted.
    """

    draws: int = 10_000
    seed: int = 0
    control_variate: bool = False

    def __post_init__(self) -> None:
        check_count(self.draws, "draws", minimum=2)
        check_count(self.seed, "seed", minimum=0)

    @property
    def name(self) -> str:
        return "sampling-cv" if self.control_variate else "sampling"

    def moments(self, field: Field, *, whole: bool) -> Moments:
        field, law = centred(field), field.noise.law
        if self.control_variate and law and law.approximation:
            raise UampError(
                f"sampling-cv needs the noise's exact covariance, and {law.name} has none: use sampling"
            )
        classes = field.model.num_classes if isinstance(field, OpaqueField) else field.widths[-1]
        matrix_bytes = 8.0 * whole * (len(field.nodes) * classes) ** 2
        check_memory(matrix_bytes * (1 + self.control_variate), "the full covariance", "ask for fewer nodes")
        rng = np.random.default_rng(self.seed)
        if isinstance(field, OpaqueField):
            if self.control_variate:
                raise field.model.refusal(self.name)
            return self._result(field, opaque_moments(field, self.draws, rng, whole), None)
        if whole:
            check_memory(field.most_rows * bytes_per_row(field), "sampling", "ask for fewer nodes")
            return self._sample(field, rng, whole=True)
        return joined([part for group in sampled_groups(field) for part in self._halved(group, rng)])

    def _halved(self, field: ReceptiveField, rng: np.random.Generator) -> list[Moments]:
        """The control variate's exact covariance may need smaller groups than the draws do."""
        try:
            return [self._sample(field, rng, whole=False)]
        except TooLarge:
            if len(field.nodes) == 1:
                # A hub goes without the control, and its standard error says so.
                plain = replace(self, control_variate=False)._sample(field, rng, whole=False)
                return [replace(plain, method=self.name)]
        halves = np.array_split(np.arange(len(field.nodes)), 2)
        return [part for half in halves for part in self._halved(field.only(half), rng)]

    def _sample(self, field: ReceptiveField, rng: np.random.Generator, *, whole: bool) -> Moments:
        slopes, linear_cov = _linearise(field, whole) if self.control_variate else (None, None)
        if runtime().device == "cpu" or field.noise.law:
            running = _moments_on_host(field, slopes, self.draws, rng, whole)
        else:
            from uamp.moments.sampling.device import moments_on_device

            running = moments_on_device(field, slopes, self.draws, rng, whole)
        return self._result(field, running, linear_cov)

    def _result(self, field: Field, running: RunningMoments, linear_cov: Covariance | None) -> Moments:
        mean, node_cov, cov, error = running.finish()
        if linear_cov is not None:
            node_cov += linear_cov.node_blocks()
            if cov is not None:
                linear_cov.add_to(cov)
        return Moments(
            method=self.name, nodes=field.nodes, mean=mean, node_cov=node_cov, cov=cov, standard_error=error
        )


def _moments_on_host(
    field: ReceptiveField, slopes: Slopes | None, draws: int, rng: np.random.Generator, whole: bool
) -> RunningMoments:
    source = Draws(field)

    def outputs(batches: Batches) -> Iterator[tuple[int, list[Batch]]]:
        networks = [BatchForward(field), *([] if slopes is None else [BatchTangent(field, slopes)])]
        return ((count, [network(noise) for network in networks]) for noise, count in batches)

    # The standard errors need a centre near the mean, and all runs the same one.
    _, (y, *control) = next(outputs(source.batches(PILOT_DRAWS, rng)))
    centre = (y - sum(control)).mean(axis=2).T.copy()
    del y, control
    total = RunningMoments(centre, whole=whole)

    def run(batches: Batches) -> RunningMoments:
        # One whole matrix is large enough, and BLAS fills it on all cores.
        running = total if whole else RunningMoments(centre, whole=False)
        for count, made in outputs(batches):
            running.add(count, *made)
        return running

    for running in source.in_runs(run, draws, rng, parallel=not whole):
        if running is not total:
            total.add_sums(running.sums)
    return total


def _linearise(field: ReceptiveField, whole: bool) -> tuple[Slopes, Covariance]:
    """Each activation's slopes E f', and the exact covariance of the linear network that has them."""
    found = []

    def update(activation: Expandable, state: State) -> State:
        value, slope, _ = activation.expected(state.mean, state.cov.variances())
        found.append(slope)
        return linear_response(state, value, slope)

    limit = None if whole or len(field.nodes) == 1 else runtime().usual_bytes
    plan = Plan.of(field, whole=whole, layout="auto", limit=limit)
    cov = propagated(field, plan, update).cov
    if field.form.is_chain:
        return dict(zip(field.form.activations, found, strict=True)), cov
    stacks = zip(plan.chain.all_of(StackedActivations), found, strict=True)
    return {op: slope[region] for stack, slope in stacks for op, region in stack.regions.items()}, cov
