"""`uamp.Sampled`."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import ClassVar

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import special

from uamp._util.checks import check_count
from uamp._util.progress import progress
from uamp._util.runtime import check_memory
from uamp.certificates.certificate import Guarantee
from uamp.certificates.linear.method import large_nodes, proved_radii
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.form.evaluation import evaluate
from uamp.models.model import Model
from uamp.models.receptive.field import ReceptiveField, Targets, receptive_field
from uamp.models.receptive.opaque_field import on_random_graphs
from uamp.models.receptive.subgraphs import PerTarget
from uamp.noise.edges import EdgeNoise
from uamp.noise.kinds import GivenNoise, IndependentNoise
from uamp.specification.attacker import Attacker
from uamp.specification.claim import Claim
from uamp.specification.sparse_threat import Threat
from uamp.specification.threat_model import Room, rotated

SEARCHED = 1.5  # So many times the rank: the draws that get a full search from the start. Any value is valid.

Features = Float[np.ndarray, "rows features"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Sampled(Attacker):
    """A statistical radius for the model itself: `Linear` proves draws of the noise, and a low one counts.

    It takes any noise that can be drawn, and the claim is that of `Linear`. For each node on its own, the
    draws make that claim wrong with a probability of at most 1 - `confidence`.

    Args:
        draws: more give a larger radius, and each costs about half of a proof without noise.
        confidence: over the draws.
        seed: for the draws.
        norm, limits, mask: as in `Linear`.
    """

    name: ClassVar[str] = "sampled"
    guarantee: ClassVar[Guarantee] = "statistical"
    draws: int = 400
    confidence: float = 0.999
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count(self.draws, "draws", minimum=1)
        check_count(self.seed, "seed", minimum=0)
        if not isinstance(self.confidence, Real) or not 0 < self.confidence < 1:
            raise UampError(f"confidence must lie between 0 and 1, such as 0.999, not {self.confidence!r}")

    def rank(self, delta: float) -> int:
        """Among the draws' radii, from 1: the last that is below the delta-quantile with the confidence."""
        check_memory(16.0 * self.draws, "so many draws", "lower `draws=`")
        rank = int(np.sum(special.bdtr(np.arange(self.draws), self.draws, delta) <= 1 - self.confidence))
        if not rank:
            needed = max(self.draws + 1, math.ceil(math.log1p(-self.confidence) / math.log1p(-delta)))
            raise UampError(
                f"{self.draws:,} draws cannot show a delta of {delta:g} with the confidence "
                f"{self.confidence:g}: that needs at least {needed:,}, as in `uamp.Sampled(draws={needed})`"
            )
        return rank

    def radii(
        self,
        model: Model,
        graph: Graph,
        features: np.ndarray,
        field: ReceptiveField,
        claim: Claim,
        delta: float,
        noise: GivenNoise,
    ) -> PerTarget:
        """`field` is without noise."""
        rank, count = self.rank(delta), len(field.nodes)
        check_memory(16.0 * self.draws * count, "the draws of all these nodes", "choose fewer with `nodes=`")
        clean = _Problem(self, model, graph, features, field, graph)
        draws = partial(clean.draws, model.stack_on(graph).noise(noise), self.draws, self.seed)
        margins = np.array([claim.at(draw().outputs[:, None]).min(axis=(1, 2)) for draw in draws()])
        weak = margins.argsort(axis=0).argsort(axis=0) < SEARCHED * rank
        # The lowest radii so far. A draw that survives the highest of them cannot change the result.
        lowest = np.where((claim.values > claim.rounding).all(axis=1), np.full((rank, count), np.inf), 0)
        with progress("certifying draws", weak.size, "proofs") as advance:
            for searched in (True, False):
                for draw, chosen in zip(draws(), weak == searched, strict=True):
                    highest = lowest.max(axis=0)
                    if (targets := np.flatnonzero(chosen & (highest > 0))).size:
                        radii = draw().radii(claim, targets, delta, None if searched else highest[targets])
                        lowest[lowest.argmax(axis=0)[targets], targets] = np.minimum(radii, highest[targets])
                    advance(int(chosen.sum()))
        return lowest.max(axis=0)


@dataclass(frozen=True, eq=False)
class _Problem:
    """Without noise on the features. The field is on `drawn`, but its sources are rows of `features`."""

    attacker: Attacker
    model: Model
    graph: Graph
    features: np.ndarray
    field: ReceptiveField
    drawn: Graph

    @cached_property
    def values(self) -> Features:
        return self.features[self.field.sources].astype(float)

    @cached_property
    def threat(self) -> Threat:
        return self.attacker.threat_on(self.field, self.model.stack_on(self.graph), self.features)

    @cached_property
    def large(self) -> Bool[np.ndarray, " nodes"]:
        shape = self.model.stack_on(self.drawn).shape
        return large_nodes(self.field, self.threat, self.model.form_on(self.drawn), shape)

    def draws(self, noise: GivenNoise, count: int, seed: int) -> Iterator[Callable[[], "_Draw"]]:
        """The same ones in each call. A draw is set up only if it is called."""
        rng = np.random.default_rng(seed)
        if not isinstance(noise, EdgeNoise):
            distribution = noise.on(self.graph, self.field.sources, self.values)  # type: ignore[union-attr]
            return (partial(_Draw, self, noisy) for noisy in distribution.noisy(self.values, rng, count))
        whole = on_random_graphs(self.model, self.graph, self.features, noise, self.field.nodes)
        pairs = zip(whole.noise.noisy(whole.inputs, rng, count), noise.graphs(self.graph, rng), strict=False)
        return (partial(self._on, *edges, noisy) for noisy, edges in pairs)

    def _on(self, graph: Graph, kept: Bool[np.ndarray, " edges"], noisy: Features) -> "_Draw":
        rows = np.flatnonzero(self.model.stack_on(self.graph).rows_with(kept))
        own = self.features if len(rows) == len(self.features) else self.features[rows]
        field = receptive_field(self.model, graph, own, IndependentNoise(0), self.field.nodes)
        field = replace(field, sources=rows[field.sources])
        return _Draw(replace(self, field=field, drawn=graph), noisy[field.sources])

    def threat_at(self, noisy: Features) -> Threat:
        """Noise changes how far each limit is. A value that it took past one may stay there."""
        if self.attacker.limits is None or self.threat.room is None:
            return self.threat
        allowed = self.attacker.allowed(self.model.stack_on(self.graph))
        change = (noisy - self.values) * (allowed if len(allowed) == 1 else allowed[self.field.sources])
        down, up = self.threat.room
        return replace(self.threat, room=Room((down + change).clip(min=0), (up - change).clip(min=0)))


@dataclass(frozen=True, eq=False)
class _Draw:
    problem: _Problem
    noisy: Features
    """The features of the field's sources."""

    @cached_property
    def field(self) -> ReceptiveField:
        field = self.problem.field
        inputs = self.noisy if field.noise.weight is None else self.noisy @ field.noise.weight
        return replace(field, inputs=inputs, sources=np.arange(len(inputs)))

    @property
    def outputs(self) -> Float[np.ndarray, "nodes outputs"]:
        return evaluate(self.field.form, self.field.inputs)

    def radii(self, claim: Claim, targets: Targets, delta: float, enough: PerTarget | None) -> PerTarget:
        """For the noiseless claim, so 0 where the draw itself breaks that."""
        field, radii = self.field.only(targets), np.zeros(len(targets))
        outputs = field.logits()
        kept: Int[np.ndarray, " kept"] = np.flatnonzero(~claim[targets].fails(outputs[:, None])[:, 0])
        if kept.size:
            field, chosen = field.only(kept), targets[kept]
            threat = self.problem.threat_at(self.noisy).only(field.sources)
            radii[kept] = proved_radii(
                *rotated(field, threat, self.noisy),
                replace(claim[chosen], outputs=outputs[kept]),
                delta,
                self.problem.large[chosen],
                enough=None if enough is None else enough[kept],
            )
        return radii
