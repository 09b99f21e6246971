"""Choose and run the analyses of a report, and note what had to be left out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from uamp._util.arithmetic import radius_of, ratio
from uamp._util.deadline import OutOfTime, deadline, paced, time_left
from uamp._util.gaussian import clipped_root
from uamp.attacks.attack import attack
from uamp.certificates.certificate import Certificate
from uamp.certificates.certification import certify
from uamp.certificates.linear.method import Linear
from uamp.certificates.smoothing.bits import smooth_bits
from uamp.certificates.smoothing.cohen import smooth
from uamp.errors import TooLarge, UampError
from uamp.models.architectures.opaque import OpaqueModel
from uamp.moments.automatic import Automatic
from uamp.moments.explanation import approximation, explainable_field, feature_parts, variance_parts
from uamp.moments.propagation import propagate
from uamp.moments.result import Moments
from uamp.noise.edges import EdgeNoise
from uamp.reporting.flips import FEWEST_DRAWS
from uamp.reporting.node_tables import label_table, radius_for
from uamp.reporting.report.request import Request, flipped_inputs
from uamp.specification.claim import Margins

MOST_DETAILED = 3_000
MOST_SHARES = 12  # Of features and of marks, in one node's explanation.
# Each stage's share of the time that is left when it starts. Smoothing gives all its radii or none.
TIME_SHARES = {
    "Counting flips": 0.3,
    "Proofs": 0.4,
    "Randomized smoothing": 0.8,
    "The attack": 0.65,
    "Explanations": 1,
}
LATE = "the time ran out. Raise `seconds`, or choose fewer `nodes`"
COMPILING = 30  # Seconds. Error bars that took less may not show the pace of a draw.
# A model that can only be run pays a pass over the whole graph for each draw.
RUNNING_TOLERANCE, RUNNING_DRAWS = 0.05, 400

Positions = Int[np.ndarray, " positions"]
PerRow = Float[np.ndarray, " rows"]
Shares = tuple[Int[np.ndarray, " largest"], Float[np.ndarray, " largest"]]


class Explained(NamedTuple):
    variance: float
    by_feature: Shares
    by_mark: Shares


@dataclass(eq=False)
class Findings:
    request: Request
    moments: Moments
    margins: pd.DataFrame | None
    """`node_table`'s, or None for a regression model."""
    fragile: Positions
    shuffled: Positions
    """All positions, the most fragile first, and in a random order."""
    radius: PerRow
    attack: PerRow
    """NaN where it was not computed."""
    certificate: Certificate | None = None
    """One of those that gave `radius`."""
    sigma: float | None = None
    explained: dict[int, Explained] = field(default_factory=dict)
    feature_shares: Float[np.ndarray, " features"] = field(default_factory=partial(np.zeros, ()))
    """Summed over the explained nodes."""
    approximation: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for each."""
    too_large: dict[str, list[int]] = field(default_factory=dict)
    """The positions that each stage had to skip."""
    finished: float = 0
    """The seconds that were left of the report's."""

    @classmethod
    def of(cls, request: Request, seconds: float) -> Self:
        only_runs = isinstance(request.model, OpaqueModel) or isinstance(request.noise, EdgeNoise)
        method = Automatic(tolerance=RUNNING_TOLERANCE) if only_runs else Automatic()
        outputs, start = request.outputs[request.rows], perf_counter()
        moments = propagate(*request.inputs, request.noise, method=method, nodes=request.rows)
        spent, margins, count = perf_counter() - start, None, len(request.rows)
        with deadline(seconds):
            if not request.model.regression:
                share = TIME_SHARES["Counting flips"] * seconds
                hopeless = spent > COMPILING and 0 < (moments.draws or 0) * share / spent < FEWEST_DRAWS / 2
                with deadline(share):
                    margins = _label_table(request, moments, Margins(outputs), counting=not hopeless)
            orders = _most_fragile_first(moments, margins), np.random.default_rng(0).permutation(count)
            found = cls(request, moments, margins, *orders, *np.full((2, count), np.nan))
            if margins is None:
                found.left_out["Radii"] = "a regression model has no labels to certify or attack"
            else:
                found._certify()
                found._attack()
            with found._stage("Explanations"):
                found._in_batches("Explanations", found.fragile[:MOST_DETAILED], found._explain)
            found.finished = time_left()
        return found

    @property
    def risk(self) -> PerRow:
        """The flip probability, or for a regression model the largest standard deviation."""
        return _risk(self.moments, self.margins)

    @property
    def label(self) -> Int[np.ndarray, " rows"]:
        return self.request.outputs[self.request.rows].argmax(axis=1)

    def random_order(self, *stages: str) -> Positions:
        """Without what these stages had to skip."""
        skipped = [position for stage in stages for position in self.too_large.get(stage, [])]
        return self.shuffled[~np.isin(self.shuffled, skipped)]

    @contextmanager
    def _stage(self, stage: str) -> Iterator[None]:
        try:
            with deadline(TIME_SHARES[stage] * time_left()):
                yield
        except OutOfTime:
            self.left_out[stage] = LATE
        except UampError as error:
            self.left_out[stage] = str(error)

    def _in_batches(self, stage: str, order: Positions, work: Callable[[Positions], None]) -> None:
        """It raises only if the work was done for none."""
        refusals: list[TooLarge] = []
        done = 0

        def attempt(batch: Positions) -> None:
            nonlocal done
            try:
                work(batch)
                done += len(batch)
                return
            except TooLarge as error:
                refusal = TooLarge(str(error))  # The traceback would keep the work's arrays.
            if len(batch) == 1:
                refusals.append(refusal)
                self.too_large.setdefault(stage, []).append(int(batch[0]))
            for half in np.array_split(batch, 2) if len(batch) > 1 else []:
                attempt(half)

        with suppress(OutOfTime):
            for part in paced(len(order)):
                attempt(order[part])
        if not done:
            raise refusals[0] if refusals else OutOfTime

    @property
    def _in_turns(self) -> Positions:
        """The fragile nodes are for the table, and the random ones for the figures."""
        both = np.column_stack([self.fragile, self.shuffled]).ravel()
        return both[np.sort(np.unique(both, return_index=True)[1])]

    def _certify(self) -> None:
        request = self.request

        def prove(batch: Positions) -> None:
            method, rows = Linear(**vars(request.attacker)), request.rows[batch]
            self.certificate = certify(
                *request.inputs, request.noise, method=method, delta=request.delta, nodes=rows
            )
            self.radius[batch] = self.certificate.radius

        with self._stage("Proofs"):
            if isinstance(request.model, OpaqueModel):
                raise UampError(f"the model can only be run, and not looked into: {request.model.obstacle}")
            if isinstance(request.noise, EdgeNoise):
                raise UampError("they hold for a fixed graph, and here the edges are random")
            self._in_batches("Proofs", self._in_turns, prove)
        if self.certificate is None and self.left_out["Proofs"] != LATE:
            with self._stage("Randomized smoothing"):
                self._smooth()

    def _smooth(self) -> None:
        request = self.request
        if isinstance(request.noise, EdgeNoise) or flipped_inputs(request.stack, request.noise):
            method: Callable[..., Certificate] = partial(smooth_bits, noise=request.noise)
        elif request.norm != 2:
            raise UampError("with this noise it bounds the L2 norm only")
        else:
            noisy = request.noise_std(request.noise).values()
            self.sigma = float(
                np.sqrt(sum(np.square(std).sum() for std in noisy) / sum(std.size for std in noisy))
            )
            method = partial(smooth, sigma=self.sigma)
        self.certificate = votes = method(
            *request.inputs, delta=request.delta, draws=RUNNING_DRAWS, nodes=request.rows
        )
        self.radius[:] = radius_for(votes, self.label)

    def _attack(self) -> None:
        request = self.request

        def search(batch: Positions) -> None:
            self.attack[batch] = attack(
                *request.inputs, nodes=request.rows[batch], **vars(request.attacker)
            ).radius

        with self._stage("The attack"):
            if isinstance(request.noise, EdgeNoise):
                raise UampError("it changes features, and this report is about changes to the edges")
            self._in_batches("The attack", self._in_turns, search)

    def _explain(self, batch: Positions) -> None:
        request = self.request
        reach = explainable_field(*request.inputs, request.noise, request.rows[batch])
        parts = variance_parts(reach, self._specification(batch))
        self.approximation = approximation(reach)
        for position, (rows, entries, _) in zip(batch.tolist(), parts, strict=True):
            variance = entries.sum()
            marks, mark_of_row = np.unique(request.marks[rows], return_inverse=True)
            by_feature = ratio(
                np.concatenate([*feature_parts(request.stack, rows, entries).values()]), variance
            )
            by_mark = ratio(np.bincount(mark_of_row, entries.sum(axis=1)), variance)
            self.feature_shares = self.feature_shares + by_feature
            self.explained[position] = Explained(
                variance, largest(np.arange(len(by_feature)), by_feature), largest(marks, by_mark)
            )

    def _specification(self, batch: Positions) -> Float[np.ndarray, "batch outputs"]:
        """The lead over the runner-up, or a regression model's least certain output."""
        outputs = self.request.outputs[self.request.rows[batch]]
        unit, margins = np.eye(outputs.shape[1]), Margins(outputs)
        if self.margins is None:
            return unit[self.moments.variance[batch].argmax(axis=1)]
        return unit[margins.label] - unit[margins.runner_up]


def _label_table(
    request: Request, moments: Moments, margins: Margins, *, counting: bool = True
) -> pd.DataFrame:
    """A node whose draws do not fit in memory is treated as if there were no time for them."""
    table = partial(label_table, *request.inputs, moments, margins, None, request.delta, 0)
    with suppress(TooLarge):
        return table(counting=counting)
    if len(moments.nodes) == 1:
        return table(counting=False)
    halves = np.array_split(np.arange(len(moments.nodes)), 2)
    return pd.concat(
        [_label_table(request, _rows_of(moments, half), margins[half]) for half in halves], ignore_index=True
    )


def _rows_of(moments: Moments, rows: Positions) -> Moments:
    return replace(
        moments, **{name: x[rows] for name, x in vars(moments).items() if isinstance(x, np.ndarray)}
    )


def largest(numbers: Int[np.ndarray, " all"], shares: Float[np.ndarray, " all"]) -> Shares:
    top = np.argsort(-shares, kind="stable")[:MOST_SHARES]
    top = top[shares[top] > 0]
    return numbers[top], shares[top]


def _risk(moments: Moments, margins: pd.DataFrame | None) -> PerRow:
    if margins is None:
        return clipped_root(moments.variance).max(axis=1)
    return margins["flip_probability"].to_numpy()


def _most_fragile_first(moments: Moments, margins: pd.DataFrame | None) -> Positions:
    """A risk that was not counted is the highest. Many nodes never flip in the draws, and need more keys."""
    keys = [np.nan_to_num(-_risk(moments, margins), nan=-np.inf)]
    if margins is not None:
        mean, std, noiseless = margins[["margin_mean", "margin_std", "margin"]].to_numpy().T
        keys = [noiseless, radius_of(mean, std), *keys]
    return np.lexsort(keys)
