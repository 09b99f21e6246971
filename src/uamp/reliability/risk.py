"""`uamp.risk`: the probability that noise takes an output past a limit, or changes a label."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from numpy.typing import ArrayLike
from scipy import sparse

from uamp._util.checks import check_count, check_delta
from uamp._util.clopper_pearson import clopper_pearson
from uamp._util.frames import RowKind, Rows, frame
from uamp._util.progress import progress
from uamp.graphs.graph import Graph
from uamp.models.inputs import GivenFeatures
from uamp.models.model import Model, ready_model
from uamp.models.receptive.field import Targets
from uamp.models.receptive.opaque_field import Field, Neighbourhoods, OpaqueField, RandomGraphField, any_field
from uamp.moments.sampling.sampler import groups, samplers
from uamp.noise.kinds import GivenNoise
from uamp.reliability.design_points import search
from uamp.reliability.importance import Mixture, effective_count, fitted_mixture, weighted_interval
from uamp.reliability.limit_state import LimitState
from uamp.specification.claim import Claim, claim_for

if TYPE_CHECKING:
    from pandas import DataFrame

SMALLEST = 1e-12  # A smaller risk gets only this upper end.
COMMON = 0.03  # A larger risk is counted.
FIRST_SHARE, PILOT_SHARE, LEAST_PILOT = 0.1, 0.04, 100  # Of the runs: the first plain draws, and one pilot.
LEAST_FAILURES = 50  # Effective ones. Fewer cannot show how uneven the weights are.
SURPRISE = 1e-3  # Plain draws overrule the weighted ones if they were so unlikely to fail so often.

PerNode = Float[np.ndarray, " nodes"]


class Chance(NamedTuple):
    """One event's risk, with the fields that `Risk` has for each node."""

    probability: float
    low: float
    high: float
    standard_error: float
    resolved: bool
    method: Literal["exact", "counting", "importance"]
    plain_high: float
    runs: int

    @classmethod
    def exact(cls, fails: bool) -> Self:
        return cls(float(fails), float(fails), float(fails), 0, True, "exact", float(fails), 1)

    @classmethod
    def counted(cls, failures: int, draws: int, tail: float) -> Self:
        low, high = map(float, clopper_pearson(np.array(failures), draws, tail))
        share = failures / draws
        error = np.sqrt(share * (1 - share) / draws) if failures else np.nan
        return cls(share or high, low, high, error, bool(failures), "counting", high, draws)

    def at_most(self, high: float) -> "Chance":
        return self._replace(probability=high, low=0.0, high=high, standard_error=np.nan, resolved=False)

    def __str__(self) -> str:
        if not self.resolved:
            return f"too small to resolve, below {self.high:.2g}"
        if self.method == "exact":
            return f"exactly {self.probability:g}, whatever the noise"
        return f"{self.probability:.3g} ({self.low:.3g} to {self.high:.3g})"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Risk(Rows):
    """For each node, the probability that it fails under the noise. Row k belongs to node `nodes[k]`.

    It is about the model's outputs, and leaves out the model's own error.
    """

    nodes: Int[np.ndarray, " nodes"]
    """The nodes' row numbers in the graph."""
    probability: PerNode
    """The estimate. Where the risk is not `resolved`, it is the upper end `high`."""
    low: PerNode
    """The lower end of each node's own confidence interval."""
    high: PerNode
    """Its upper end."""
    standard_error: PerNode
    """Of the estimate, or NaN where the risk is not `resolved`."""
    resolved: Bool[np.ndarray, " nodes"]
    """False where the risk is too small for the draws, or is below 1e-12."""
    method: Shaped[np.ndarray, " nodes"]
    """`counting` of plain draws, `importance` sampling, or `exact` where the noise cannot matter.

    An interval from `importance` assumes that no way to fail has escaped both the search and the draws.
    """
    plain_high: PerNode
    """An upper end from the plain draws alone, which assumes nothing."""
    runs: Int[np.ndarray, " nodes"]
    """Of the model. A gradient counts as two."""
    any: Chance
    """That at least one of the nodes fails, as `any.probability`, `any.low`, `any.high` and so on."""
    confidence: float
    event: str
    """What it is to fail, in words."""
    row_kind: RowKind = "node"
    """What `nodes` numbers, as in `model.row_kind`: `node`, `edge`, `graph` or `row`."""

    def to_frame(self) -> "DataFrame":
        """A row for each node, with `node` and the arrays above."""
        return frame({self.row_kind: self.nodes} | {name: getattr(self, name) for name in Chance._fields})

    def _printed(self) -> "DataFrame":
        table = self.to_frame().sort_values(["resolved", "probability"], ascending=False, kind="stable")
        words = [str(Chance(*row)) for _, *row in table.itertuples(index=False)]
        return table[[self.row_kind]].assign(risk=words, method=table["method"])

    def _heading(self) -> str:
        caveat = "\nImportance sampling assumes that its search has missed no way to fail."
        return (
            f"Risk that {self.event}, with {100 * self.confidence:g}% confidence intervals, and without the "
            f"model's own error\nAt any of {len(self.nodes):,} {self.row_kind}s: {self.any}"
        ) + caveat * ("importance" in self.method)


def risk(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    noise: GivenNoise,
    *,
    below: ArrayLike | None = None,
    above: ArrayLike | None = None,
    nodes: ArrayLike | None = None,
    confidence: float = 0.95,
    runs: int = 10_000,
    seed: int = 0,
) -> Risk:
    """The probability that the noise takes an output past a limit or, without limits, changes a label.

    Rare risks under Gaussian noise come from importance sampling. All others are counted in plain draws.

    Args:
        below, above: a regression's node fails if any of its outputs is below the one or above the other.
            Each is a number, or has one for each output, for each node, or for both.
        nodes: node numbers, names or a boolean mask.
        runs: of the model, for each node. Plain draws serve all nodes at once.
    """
    check_delta(confidence, "confidence")
    check_count(runs, "runs", minimum=100)
    check_count(seed, "seed", minimum=0)
    model = ready_model(model, graph, features)
    rows = model.output_rows(graph, nodes)
    distinct, places = np.unique(rows, return_inverse=True)
    field = any_field(model, graph, features, noise, distinct)
    claim = claim_for(model, graph, field.nodes, field.logits(), below=below, above=above)
    each, union = _Study(field, claim, runs, (1 - confidence) / 2, seed).chances()
    columns = {
        name: np.array(own)[places] for name, own in zip(Chance._fields, zip(*each, strict=True), strict=True)
    }
    event = "an output passes a limit" if model.regression else "a label changes"
    return Risk(nodes=rows, **columns, any=union, confidence=confidence, event=event, row_kind=model.row_kind)


class _Rare(NamedTuple):
    chance: Chance | None
    """None if importance sampling has failed."""
    mixture: Mixture | None
    """On the whole field's entries. None where the risk is remote."""
    runs: int


@dataclass(frozen=True, eq=False)
class _Study:
    """Draws that choose a method or a mixture never count in its estimate, which they would bias."""

    field: Field
    claim: Claim
    runs: int
    tail: float
    seed: int

    def chances(self) -> tuple[list[Chance], Chance]:
        """Each target's, and that of any."""
        fails = self.claim.fails(self.claim.outputs[:, None])[:, 0]
        each, open_ = [Chance.exact(own) for own in fails], np.flatnonzero(self._can_change)
        if not len(open_):
            return each, Chance.exact(bool(fails.any()))
        first = int(FIRST_SHARE * self.runs) * self._can_shift
        failures, unions = self._failures(open_, first, 0)
        tried = dict(self._rare(open_, failures, first))
        rare = {target: own.chance for target, own in tried.items() if own.chance}
        union = self._rare_union(tried, unions, first) if len(rare) == len(open_) > 1 else None
        # To count that any fails, all have to be drawn.
        counted = np.setdiff1d(open_, list(rare)) if union or len(open_) == 1 else open_
        failures, unions = self._failures(counted, draws := self.runs - first, 1)
        for target, count in zip(counted.tolist(), failures, strict=True):
            runs = self.runs + (tried[target].runs if target in tried else 0)
            each[target] = Chance.counted(count, draws, self.tail)._replace(runs=runs)
        each = [rare.get(target, chance) for target, chance in enumerate(each)]
        if fails[~self._can_change].any():
            return each, Chance.exact(True)
        if len(open_) == 1:
            return each, each[open_[0]]
        return each, union or Chance.counted(unions, draws, self.tail)._replace(runs=self.runs)

    @cached_property
    def _can_change(self) -> Bool[np.ndarray, " targets"]:
        field, has_limits = self.field, np.any(self.claim.specification, axis=2).max(axis=1)
        # A law may move an entry whose variance is zero, or was estimated as zero.
        return has_limits & (
            field.is_noisy if isinstance(field, OpaqueField) or field.noise.law else field.reached
        )

    @property
    def _can_shift(self) -> bool:
        return not (self.field.noise.law or isinstance(self.field, RandomGraphField))

    def _failures(self, targets: Targets, draws: int, stream: int) -> tuple[np.ndarray, int]:
        """In plain draws: how often each target fails, and how often any does."""
        each, unions = np.zeros(len(targets), int), 0
        if draws and len(targets):
            field, claim = self.field.only(targets), self.claim[targets]
            for _, sampler in samplers(field, draws, groups(field, together=True), ties=True, double=True):
                for fails in map(claim.fails, sampler.outputs(draws, self._generator(stream))):
                    each, unions = each + fails.sum(axis=1), unions + int(fails.any(axis=0).sum())
        return each, unions

    def _rare(self, targets: Targets, failures: np.ndarray, first: int) -> Iterator[tuple[int, _Rare]]:
        """For the targets that have seldom failed in the `first` plain draws."""
        field, chosen = self.field, (failures < COMMON * first) & (self.claim.values[targets] > 0).all(axis=1)
        only = Neighbourhoods(field).around if isinstance(field, OpaqueField) else field.only
        with progress("importance sampling", int(chosen.sum()), "nodes") as advance:
            for target, count in zip(targets[chosen].tolist(), failures[chosen].tolist(), strict=True):
                state = LimitState(only(np.array([target])), self.claim[np.array([target])])
                rng = self._generator(2, field.nodes[target])
                chance = mixture = None
                if found := search(state, rng):
                    mixture = fitted_mixture(
                        state, found, max(LEAST_PILOT, int(PILOT_SHARE * self.runs)), rng
                    )
                    chance = self._weighted(state, mixture, count, first, rng)
                yield target, _Rare(chance, mixture and self._embedded(mixture, state.field), state.runs)
                advance(1)

    def _rare_union(self, rare: dict[int, _Rare], failures: int, first: int) -> Chance | None:
        """Each target's mixture gets a share in proportion to its risk."""
        if failures >= COMMON * first:
            return None
        parts = [
            (chance.probability, own)
            for chance, own, _ in rare.values()
            if own and chance and chance.resolved
        ]
        mixture, total = None, sum(probability for probability, _ in parts)
        if parts:
            mixture = Mixture(
                sparse.vstack([own.duals for _, own in parts], format="csr"),
                np.concatenate([own.distances for _, own in parts]),
                np.concatenate([own.shares * probability / total for probability, own in parts]),
            )
        union = self._weighted(
            LimitState(self.field, self.claim), mixture, failures, first, self._generator(3)
        )
        if union is None:
            return None
        unseen = sum(chance.high for chance, *_ in rare.values() if chance and not chance.resolved)
        if not union.resolved:
            return union.at_most(max(union.high, unseen))
        return union._replace(high=min(1, union.high + unseen))

    def _weighted(
        self, state: LimitState, mixture: Mixture | None, failures: int, first: int, rng: np.random.Generator
    ) -> Chance | None:
        """None if the weighted draws cannot be trusted. So many of the `first` plain draws have failed."""
        plain = Chance.counted(failures, first, self.tail)
        chance = plain.at_most(SMALLEST)
        if mixture:
            draws = mixture.sample(state, max(self.runs - first - state.runs, self.runs // 2), rng)
            terms = draws.weights * draws.fails
            if effective_count(terms) < LEAST_FAILURES:
                return None
            more = draws.fails[draws.is_plain]
            plain = Chance.counted(failures + int(more.sum()), first + len(more), self.tail)
            low, high = weighted_interval(terms, self.tail)
            if high > SMALLEST:
                error = terms.std() / np.sqrt(len(terms))
                chance = Chance(terms.mean(), low, high, error, True, "importance", 0, 0)
        if Chance.counted(failures, first, SURPRISE).low > chance.high:
            return None
        return chance._replace(method="importance", plain_high=plain.high, runs=first + state.runs)

    def _embedded(self, mixture: Mixture, part: Field) -> Mixture:
        own, width = sparse.csr_array(mixture.duals), part.inputs.shape[1]
        rows, channels = np.divmod(own.indices, width)
        entries = np.searchsorted(self.field.sources, part.sources)[rows] * width + channels
        shape = own.shape[0], self.field.inputs.size
        return replace(mixture, duals=sparse.csr_array((own.data, entries, own.indptr), shape))

    def _generator(self, *labels: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *labels])
