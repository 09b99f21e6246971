"""Moments from a fixed number of random draws."""

from dataclasses import dataclass, replace

import numpy as np

from uamp._util.checks import check_count
from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.models.form.operations import Scale
from uamp.models.receptive.field import centred
from uamp.models.receptive.opaque_field import Field, OpaqueField
from uamp.moments.expansions.method import Expansion
from uamp.moments.result import Moments, joined
from uamp.moments.sampling.estimate import Estimate
from uamp.moments.sampling.linear_part import LinearPart
from uamp.moments.sampling.sampler import Runs, Sampler, groups, output_width, samplers

PILOT_SHARE = 0.02  # Of the draws, for the slopes.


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
        if self.control_variate and isinstance(field, OpaqueField):
            raise field.model.refusal(self.name)
        if self.control_variate and not isinstance(field, OpaqueField):
            field.form.require_only_activations(self.name, "use auto or sampling")
        matrix_bytes = 8.0 * whole * (len(field.nodes) * output_width(field)) ** 2
        check_memory(matrix_bytes * (1 + self.control_variate), "the full covariance", "ask for fewer nodes")
        rng = np.random.default_rng(self.seed)
        exact = self.control_variate and not isinstance(field, OpaqueField) and field.form.is_linear
        parts = samplers(field, self.draws, groups(field, together=whole), double=exact)
        return joined([self._sample(sampler, rng, whole) for _, sampler in parts])

    def _sample(self, sampler: Runs, rng: np.random.Generator, whole: bool) -> Moments:
        field, known, known_whole = sampler.field, None, None
        changes = sampler.changes(self.draws, rng)
        # A hub whose linear part does not fit goes without the control, and the standard error says so.
        if (
            self.control_variate
            and isinstance(sampler, Sampler)
            and (whole or (part := LinearPart(sampler)).fits)
        ):
            slopes = sampler.fitted_slopes(max(8, int(PILOT_SHARE * self.draws)), rng)
            changes = sampler.changes(self.draws, rng, slopes)
            if whole:
                form = field.form.replaced({op: Scale(slope.astype(float)) for op, slope in slopes.items()})
                linear = Expansion("t1").moments(replace(field, form=form), whole=True)
                known, known_whole = linear.node_cov, linear.cov
            else:
                known = part.node_cov(slopes)
        estimate = Estimate((len(field.nodes), output_width(field)), known, whole=whole)
        for streams in changes:
            estimate.add(streams)
        mean, node_cov, cov, error = estimate.finish()
        if cov is not None and known_whole is not None:
            cov += known_whole
        mean = (sampler.noiseless + mean[:, None])[:, 0]
        return Moments(
            method=self.name, nodes=field.nodes, mean=mean, node_cov=node_cov, cov=cov, standard_error=error
        )
