"""Choose and run the analyses of a report, and note what had to be left out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from uamp._util.arithmetic import radius_of, ratio
from uamp._util.gaussian import clipped_root
from uamp.attacks.attack import attack
from uamp.certificates.certificate import Certificate
from uamp.certificates.certification import certify
from uamp.certificates.linear.method import Linear
from uamp.certificates.smoothing.bits import smooth_bits
from uamp.certificates.smoothing.cohen import smooth
from uamp.errors import UampError
from uamp.models.architectures.opaque import OpaqueModel
from uamp.moments.automatic import Automatic
from uamp.moments.explanation import approximation, explainable_field, variance_parts
from uamp.moments.propagation import propagate
from uamp.moments.result import Moments
from uamp.noise.edges import EdgeNoise
from uamp.noise.other_kinds import FlipNoise
from uamp.reporting.node_tables import node_table, radius_for
from uamp.reporting.report.budget import Positions, interleaved, timed_batches
from uamp.reporting.report.subject import Subject
from uamp.specification.claim import Margins

MOST_DETAILED = 3_000
MOST_SHARES = 12  # Of features and of nodes, in one node's explanation.
TIME_SHARES = {"proof": 0.4, "attack": 0.4, "explanations": 0.2}
# A model that can only be run pays a pass over the whole graph for each draw.
RUNNING_TOLERANCE, RUNNING_DRAWS = 0.05, 400

PerRow = Float[np.ndarray, " rows"]
Shares = tuple[Int[np.ndarray, " largest"], Float[np.ndarray, " largest"]]


class Explained(NamedTuple):
    variance: float
    by_feature: Shares
    by_node: Shares


@dataclass(eq=False)
class Findings:
    subject: Subject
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

    @classmethod
    def of(cls, subject: Subject, seconds: float) -> Self:
        only_runs = isinstance(subject.model, OpaqueModel) or isinstance(subject.noise, EdgeNoise)
        method = Automatic(tolerance=RUNNING_TOLERANCE) if only_runs else Automatic()
        moments = propagate(*subject.inputs, subject.noise, method=method, nodes=subject.rows)
        margins = None
        if not subject.model.regression:
            margins = node_table(*subject.inputs, moments, threshold=subject.delta)
        count = len(subject.rows)
        orders = _most_fragile_first(moments, margins), np.random.default_rng(0).permutation(count)
        found = cls(subject, moments, margins, *orders, *np.full((2, count), np.nan))
        if margins is None:
            found.left_out["Radii"] = "a regression model has no labels to certify or attack"
        else:
            found._certify(TIME_SHARES["proof"] * seconds)
            found._attack(TIME_SHARES["attack"] * seconds)
        with found._optional("Explanations"):
            found._explain(TIME_SHARES["explanations"] * seconds)
        return found

    @property
    def risk(self) -> PerRow:
        """The flip probability, or for a regression model the largest standard deviation."""
        return _risk(self.moments, self.margins)

    @property
    def label(self) -> Int[np.ndarray, " rows"]:
        return self.subject.outputs[self.subject.rows].argmax(axis=1)

    @contextmanager
    def _optional(self, part: str) -> Iterator[None]:
        try:
            yield
        except UampError as error:
            self.left_out[part] = str(error)

    def _in_batches(self, out: PerRow, work: Callable[[np.ndarray], PerRow], seconds: float) -> None:
        """The fragile nodes are for the table, and the random ones for the figures."""
        for batch in timed_batches(interleaved(self.fragile, self.shuffled), seconds):
            out[batch] = work(self.subject.rows[batch])

    def _certify(self, seconds: float) -> None:
        subject = self.subject

        def prove(rows: np.ndarray) -> PerRow:
            method = Linear(**vars(subject.attacker))
            self.certificate = certify(
                *subject.inputs, subject.noise, method=method, delta=subject.delta, nodes=rows
            )
            return self.certificate.radius

        with self._optional("Proofs"):
            if isinstance(subject.model, OpaqueModel):
                raise UampError(f"the model can only be run, and not looked into: {subject.model.obstacle}")
            if isinstance(subject.noise, EdgeNoise):
                raise UampError("they hold for a fixed graph, and here the edges are random")
            self._in_batches(self.radius, prove, seconds)
        if self.certificate is None:
            with self._optional("Randomized smoothing"):
                self._smooth()

    def _smooth(self) -> None:
        subject = self.subject
        if isinstance(subject.noise, EdgeNoise | FlipNoise):
            method: Callable[..., Certificate] = partial(smooth_bits, noise=subject.noise)
        elif subject.norm != 2:
            raise UampError("with this noise it bounds the L2 norm only")
        else:
            self.sigma = float(np.sqrt(np.mean(subject.noise_std(subject.noise) ** 2)))
            method = partial(smooth, sigma=self.sigma)
        self.certificate = votes = method(
            *subject.inputs, delta=subject.delta, draws=RUNNING_DRAWS, nodes=subject.rows
        )
        self.radius[:] = radius_for(votes, self.label)

    def _attack(self, seconds: float) -> None:
        subject = self.subject
        with self._optional("The attack"):
            if isinstance(subject.noise, EdgeNoise):
                raise UampError("it changes features, and this report is about changes to the edges")
            search = partial(attack, *subject.inputs, **vars(subject.attacker))
            self._in_batches(self.attack, lambda rows: search(nodes=rows).radius, seconds)

    def _explain(self, seconds: float) -> None:
        subject = self.subject
        for batch in timed_batches(self.fragile[:MOST_DETAILED], seconds):
            reach = explainable_field(*subject.inputs, subject.noise, subject.rows[batch])
            self.approximation = approximation(reach)
            parts = variance_parts(reach, self._specification(batch))
            for position, (nodes, entries) in zip(batch.tolist(), parts, strict=True):
                by_feature, by_node = (ratio(entries.sum(axis=axis), entries.sum()) for axis in (0, 1))
                self.feature_shares = self.feature_shares + by_feature
                self.explained[position] = Explained(
                    entries.sum(), largest(np.arange(len(by_feature)), by_feature), largest(nodes, by_node)
                )

    def _specification(self, batch: Positions) -> Float[np.ndarray, "batch outputs"]:
        """The lead over the runner-up, or a regression model's least certain output."""
        outputs = self.subject.outputs[self.subject.rows[batch]]
        unit, margins = np.eye(outputs.shape[1]), Margins(outputs)
        if self.margins is None:
            return unit[self.moments.variance[batch].argmax(axis=1)]
        return unit[margins.label] - unit[margins.runner_up]


def largest(numbers: Int[np.ndarray, " all"], shares: Float[np.ndarray, " all"]) -> Shares:
    top = np.argsort(-shares, kind="stable")[:MOST_SHARES]
    top = top[shares[top] > 0]
    return numbers[top], shares[top]


def _risk(moments: Moments, margins: pd.DataFrame | None) -> PerRow:
    if margins is None:
        return clipped_root(moments.variance).max(axis=1)
    return margins["flip_probability"].to_numpy()


def _most_fragile_first(moments: Moments, margins: pd.DataFrame | None) -> Positions:
    """Many nodes never flip in the draws, and need more keys."""
    keys = [-_risk(moments, margins)]
    if margins is not None:
        mean, std, noiseless = margins[["margin_mean", "margin_std", "margin"]].to_numpy().T
        keys = [noiseless, radius_of(mean, std), *keys]
    return np.lexsort(keys)
