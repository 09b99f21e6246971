"""Where the variance of each row comes from, and what to measure better."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from uamp._util.arithmetic import ratio
from uamp.moments.explanation import Parts, approximation, explainable_field, feature_parts, variance_parts
from uamp.reporting.report.fragility import Fragility
from uamp.reporting.report.request import Request
from uamp.reporting.report.stages import Positions

MOST_SHARES = 12  # Of features and of marks in one node's explanation, and of the sensors.
TRUSTED = 0.5, 1.5  # Of the true variance. A linearised model with less or more explains something else.

Shares = tuple[Int[np.ndarray, " largest"], Float[np.ndarray, " largest"]]


class Explained(NamedTuple):
    covered: float
    """The linearised model's variance over the true one, or NaN."""
    by_feature: Shares | None = None
    by_mark: Shares | None = None
    """None where `covered` is too far from 1."""


class Explanations:
    def __init__(self, request: Request, fragility: Fragility) -> None:
        self.request, self.fragility = request, fragility
        self.each: dict[int, Explained] = {}
        self.approximation: str | None = None
        self.feature_shares = np.zeros(len(request.feature_names))
        """Summed over the rows."""
        # A limit that the noise hardly ever decides, either way, gains nothing from a better sensor.
        doubt = np.nan_to_num(np.minimum(fragility.risk, 1 - fragility.risk))
        self.by_risk = request.kind == "limits" and bool(doubt.any())
        self._weights = doubt if self.by_risk else fragility.variance
        self._removable: dict[int, Float[np.ndarray, " channels"]] = {}
        self._weight = 0.0

    def add(self, batch: Positions) -> None:
        request = self.request
        field = explainable_field(*request.inputs, request.noise, request.rows[batch])
        self.approximation = approximation(field)
        parts = variance_parts(field, self.fragility.specification[batch])
        for position, own in zip(batch.tolist(), parts, strict=True):
            if position not in self.each:  # A batch that did not fit comes again in halves.
                self.each[position] = self._explained(position, own)

    def sensors(self) -> list[tuple[str, float]]:
        """The single measurements whose noise matters most, with the mean share of the variance of each."""
        if not self._weight:
            return []
        rows, gains = list(self._removable), np.array([*self._removable.values()]) / self._weight
        entries, shares = largest(np.arange(gains.size), gains.ravel())
        places = zip(*np.divmod(entries, gains.shape[1]), shares, strict=True)
        return [(self.request.name_of_entry(rows[row], channel), share) for row, channel, share in places]

    def _explained(self, position: int, parts: Parts) -> Explained:
        request, variance, true = self.request, parts.variance.sum(), self.fragility.variance[position]
        covered = variance / true if true > 0 else np.nan
        if covered < TRUSTED[0] or covered > TRUSTED[1]:
            return Explained(covered)
        marks, mark_of_row = np.unique(request.marks[parts.rows], return_inverse=True)
        by_input = feature_parts(request.stack, parts.rows, parts.variance)
        by_feature = ratio(np.concatenate([*by_input.values()]), variance)
        by_mark = ratio(np.bincount(mark_of_row, parts.variance.sum(axis=1)), variance)
        self.feature_shares += by_feature
        if request.model.regression and variance > 0 and (weight := self._weights[position]) > 0:
            self._weight += weight
            for row, gain in zip(parts.rows.tolist(), weight * parts.removable / variance, strict=True):
                self._removable[row] = self._removable.get(row, 0) + gain
        return Explained(covered, largest(np.arange(len(by_feature)), by_feature), largest(marks, by_mark))


def largest(numbers: Int[np.ndarray, " all"], shares: Float[np.ndarray, " all"]) -> Shares:
    top = np.argsort(-shares, kind="stable")[:MOST_SHARES]
    top = top[shares[top] > 0]
    return numbers[top], shares[top]
