"""`uamp.calibrate`: sets and intervals that cover the truth under noise, by split conformal prediction."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike
from scipy import special

from uamp._util.checks import check_count, check_delta
from uamp._util.frames import RowKind, Rows, frame
from uamp._util.progress import progress
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.inputs import GivenFeatures
from uamp.models.model import Model
from uamp.noise.kinds import (
    CorrelatedNoise,
    GivenNoise,
    GraphCoupledNoise,
    IndependentNoise,
    Noise,
    RelativeNoise,
    whole_distribution,
)
from uamp.reliability.scenarios import EXACT, Outputs, Scenario, checked_truth, on_features, split_scenarios

if TYPE_CHECKING:
    from pandas import DataFrame

FITTING_SHARE = 0.2  # Of the nodes or scenarios. They give the model's own error, and no score.
POOLED_WEIGHT = 2  # A node's own error leans on that of all nodes, as if from so many more scenarios.
STORED_KINDS = {
    kind.__name__: kind for kind in (IndependentNoise, RelativeNoise, CorrelatedNoise, GraphCoupledNoise)
}

PerOutput = Float[np.ndarray, "#nodes outputs"]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Prediction(Rows):
    """Sets of classes, or intervals of values, that hold the truth. Row k belongs to node `nodes[k]`."""

    nodes: Int[np.ndarray, " nodes"]
    """The nodes' row numbers in the graph."""
    outputs: Outputs
    """(nodes, outputs), the model's outputs at the given features."""
    sets: Bool[np.ndarray, "nodes *outputs classes"] | None = None
    """(nodes, classes), or (nodes, outputs, 2) for a multi-label model. A set may be empty."""
    low: Outputs | None = None
    """(nodes, outputs), the lower ends of a regression's intervals."""
    high: Outputs | None = None
    """Their upper ends."""
    guarantee: str
    """What is promised, and what has to be exchangeable for it."""
    row_kind: RowKind = "node"
    """What `nodes` numbers, as in `model.row_kind`: `node`, `edge`, `graph` or `row`."""

    def to_frame(self) -> "DataFrame":
        """A row for each node: `node`, then `output_k`, `low_k` and `high_k`, or `size` and `has_k`.

        A multi-label model has `output_k_has_0` and `output_k_has_1` for each output k.
        """
        parts: dict[str, Any] = {"output_{}": self.outputs, "low_{}": self.low, "high_{}": self.high}
        columns = {self.row_kind: self.nodes, "size": None}
        if self.sets is not None and self.sets.ndim == 2:
            parts, columns["size"] = {"has_{}": self.sets}, self.sets.sum(axis=1)
        elif self.sets is not None:
            parts = {f"output_{{}}_has_{label}": self.sets[..., label] for label in (0, 1)}
        return frame(
            columns | {name.format(k): own for name, part in parts.items() for k, own in enumerate(part.T)}
        )

    def _heading(self) -> str:
        return self.guarantee


@dataclass(frozen=True, eq=False)
class Scale:
    """A residual's expected size, from what is seen: the noise's deviation, and the model's own error."""

    noise: Mapping[str, Noise]
    own_error: PerOutput

    def at(self, seen: Scenario, rows: np.ndarray, places: np.ndarray, rng: np.random.Generator) -> Outputs:
        return np.hypot(seen.deviations(self.noise, rows, rng), self.own_error[places])


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Calibration:
    """What held-out data say about a model's errors under noise. `predict` applies it."""

    model: Model
    graph: Graph
    """That of the first scenario."""
    coverage: float
    count: int
    """The fewest scores behind any of the quantiles."""
    nodes: Int[np.ndarray, " nodes"] | None
    """From scenarios, the nodes that it predicts, each by a quantile of its own. Otherwise None."""
    quantile: PerOutput
    """The largest score that a prediction admits."""
    scale: Scale | None
    noise_in_words: str
    seed: int
    typical: Float[np.ndarray, "sources channels"]
    """The features' mean in every row. A saved calibration recognises its model by the outputs near it."""

    @property
    def guarantee(self) -> str:
        """What is promised, and what has to be exchangeable for it."""
        kind, what = self.model.row_kind, "interval" if self.model.regression else "set"
        unit, scope = (
            (kind, f"on average over the {kind}s") if self.nodes is None else ("scenario", f"at each {kind}")
        )
        rank = _rank(self.count, self.coverage)
        low, high = special.betaincinv(rank, self.count + 1 - rank, [0.05, 0.95])
        return (
            f"Each {what} holds the truth with a probability of at least {100 * self.coverage:g}%, {scope}, "
            f"under {self.noise_in_words}.\nThe new {unit} must be exchangeable with the held-out ones, and "
            f"none of them may have been used in training.\nWith {self.count:,} scored {unit}s, nine in ten "
            f"such calibrations cover between {low:.1%} and {high:.1%} in the long run."
        )

    def __repr__(self) -> str:
        return self.guarantee

    def predict(self, graph: Graph, features: GivenFeatures, *, nodes: ArrayLike | None = None) -> Prediction:
        """For one scenario's features as they were measured, with their noise.

        Nodes with names are matched to the calibration's by them. The result numbers them as `graph` does.
        """
        seen = Scenario.of(self.model, graph, features, like=self.graph)
        if nodes is None and self.nodes is not None:
            seen.check_rows_are_those_on(self.graph)
            nodes = np.sort(seen.given_rows[self.nodes])
        asked = seen.model.output_rows(graph, nodes)
        rows = seen.given_rows.argsort()[asked]
        places, outputs = self._places(seen, rows), seen.outputs(rows)
        # The same features get the same answer. One seed for all would repeat each node's luck every time.
        rng = np.random.default_rng(
            [self.seed, zlib.crc32(seen.features.tobytes()), zlib.crc32(seen.graph.edges.tobytes())]
        )
        found: dict[str, Any]
        if self.model.regression:
            reach = self.quantile[places] * (self.scale.at(seen, rows, places, rng) if self.scale else 1)
            found = {"low": outputs - reach, "high": outputs + reach}
        else:
            chances = rng.random((seen.model.num_rows(graph), self.quantile.shape[1]))[rows]
            sets = _class_scores(seen.model, outputs, chances) <= self.quantile[places, :, None]
            found = {"sets": sets if self.model.multilabel else sets[:, 0]}
        return Prediction(
            nodes=asked, outputs=outputs, **found, guarantee=self.guarantee, row_kind=self.model.row_kind
        )

    def save(self, path: str | Path) -> None:
        """Write an .npz file, which `uamp.load_calibration` reads. It holds the graph, but not the model."""
        from uamp.reliability.calibration_files import save_calibration

        save_calibration(self, Path(path))

    def _places(self, seen: Scenario, rows: np.ndarray) -> Int[np.ndarray, " rows"]:
        """In `quantile`."""
        if self.nodes is None:
            return np.zeros(len(rows), int)
        seen.check_rows_are_those_on(self.graph)
        if len(others := np.setdiff1d(rows, self.nodes)):
            name = self.model.row_names(self.graph, others)[0]
            raise UampError(f"{self.model.row_kind} {name} was not calibrated in the scenarios")
        return np.searchsorted(self.nodes, rows)


def calibrate(
    model: Model,
    graph: Graph | Sequence[Graph],
    features: GivenFeatures | Sequence[GivenFeatures],
    truth: ArrayLike,
    noise: GivenNoise | None = None,
    *,
    nodes: ArrayLike | None = None,
    coverage: float = 0.9,
    already_noisy: bool = False,
    seed: int = 0,
) -> Calibration:
    """Learn from held-out nodes or scenarios how large a set or an interval must be to hold the truth.

    Args:
        graph: one graph, or a list with one for each scenario. Nodes with names are matched by them.
        features: those of one scenario, whose held-out nodes then calibrate all others. With a first axis
            of scenarios, or as a list, each node is calibrated on its own. In a dict, an input without that
            axis is shared.
        truth: the class or the values of each node, in each scenario. NaN, or the class -1, is unknown.
        noise: what the features will have at prediction. It is drawn and added here.
        nodes: those to calibrate on. None takes all whose truth is known, so none may have been trained on.
        already_noisy: the features were measured with this noise, so it is not added again.
    """
    check_delta(coverage, "coverage")
    check_count(seed, "seed", minimum=0)
    given, rng = split_scenarios(graph, features), np.random.default_rng(seed)
    first = Scenario.of(model, *(given[0] if given else (graph, features)))  # type: ignore[arg-type]
    model, size = first.model, first.model.num_rows(first.graph)
    values = checked_truth(truth, model, (len(given), size) if given else (size,))

    def scenario(unit: int) -> Scenario:
        return Scenario.of(model, *given[unit], like=first.graph) if given else first

    for unit in range(len(given or [])):
        (own := scenario(unit)).check_rows_are_those_on(first.graph)
        values[unit] = values[unit, own.given_rows]
    rows = np.unique(model.output_rows(first.graph, nodes))
    if len(known := rows[~np.isnan(values[..., rows, :]).all(axis=(0, 2) if given else 1)]):
        rows = known
    # From here on, a unit is what is exchangeable: a scenario with all its rows, or one row.
    values = values[:, rows] if given else values[rows, None]
    fitting, scored = _split(values, coverage, model, rows if given else None, rng)

    def rows_of(unit: int) -> np.ndarray:
        return rows if given else rows[[unit]]

    scale = None
    if model.regression and noise is not None and len(fitting):
        residuals = values[fitting] - [scenario(unit).outputs(rows_of(unit)) for unit in fitting]
        scale = Scale(_storable(scenario(fitting[0]), noise), _own_error(residuals))
    else:
        scored = np.arange(len(values))
    added = EXACT if already_noisy or noise is None else noise
    # Each node gets a draw of its own. One shared draw would move all scores together.
    seen = (
        (next(scenario(unit).seen(added, [rows], rng)) for unit in scored)
        if given
        else first.seen(added, list(map(rows_of, scored)), rng)
    )
    scores = []
    with progress("calibrating", len(scored), "scenarios" if given else "nodes") as advance:
        for unit, noisy in zip(scored, seen, strict=True):
            scores.append(_scores(noisy, rows_of(unit), values[unit], scale, rng))
            advance(1)
    counts = np.sum(~np.isnan(scores), axis=0)
    return Calibration(
        model=model,
        graph=first.graph,
        coverage=float(coverage),
        count=int(counts.min()),
        nodes=rows if given else None,
        quantile=np.take_along_axis(np.sort(scores, axis=0), _rank(counts, coverage)[None] - 1, axis=0)[0],
        scale=scale,
        noise_in_words=_in_words(first, noise),
        seed=int(seed),
        typical=np.broadcast_to(first.features.mean(axis=0), first.features.shape),
    )


def _rank(count: Any, coverage: float) -> Any:
    """A new score is at most the one of this rank, with at least that probability."""
    return np.ceil(np.round((count + 1) * coverage, 9)).astype(int)


def _split(
    truth: np.ndarray, coverage: float, model: Model, rows: np.ndarray | None, rng: np.random.Generator
) -> list[Int[np.ndarray, " _units"]]:
    """The units that may fit the scale, and the others. Enough are always left for the quantile."""
    counts, needed = np.sum(~np.isnan(truth), axis=0), math.ceil(round(coverage / (1 - coverage), 7))
    if counts.min() < needed:
        row, output = np.unravel_index(counts.argmin(), counts.shape)
        units, owner = (
            (f"{model.row_kind}s", "") if rows is None else ("scenarios", f" at {model.row_kind} {rows[row]}")
        )
        raise UampError(
            f"a coverage of {100 * coverage:g}% needs at least {needed:,} held-out {units} with a known "
            f"truth, and there are {counts.min():,}{owner}{f' for output {output}' * (counts.shape[1] > 1)}: "
            "give more, or lower `coverage=`"
        )
    return np.split(
        rng.permutation(len(truth)), [min(int(FITTING_SHARE * len(truth)), counts.min() - needed)]
    )


def _own_error(residuals: Float[np.ndarray, "units rows outputs"]) -> PerOutput:
    """Their root mean square. It is positive, so that a scale is never 0."""
    squares, counts = np.nansum(residuals**2, axis=0), np.sum(~np.isnan(residuals), axis=0)
    pooled = squares.sum(axis=0) / counts.sum(axis=0).clip(min=1)
    return np.sqrt((squares + POOLED_WEIGHT * pooled) / (counts + POOLED_WEIGHT)).clip(min=1e-100)


def _scores(
    seen: Scenario, rows: np.ndarray, truth: Outputs, scale: Scale | None, rng: np.random.Generator
) -> Outputs:
    """How badly the truth fits the outputs, or NaN where it is unknown."""
    outputs = seen.outputs(rows)
    if seen.model.regression:
        return np.abs(truth - outputs) / (scale.at(seen, rows, np.arange(len(rows)), rng) if scale else 1)
    scores = _class_scores(seen.model, outputs, rng.random(truth.shape))
    own = np.take_along_axis(scores, np.nan_to_num(truth).astype(int)[..., None], axis=2)[..., 0]
    return np.where(np.isnan(truth), np.nan, own)


def _class_scores(
    model: Model, outputs: Outputs, chances: Outputs
) -> Float[np.ndarray, "rows labels classes"]:
    """Adaptive sets' score: the likelier classes' probability, and a random part of the class's own.

    This is -log(1 - that), because a confident model's probabilities round to 0 and 1.
    """
    if model.has_threshold:
        logits = np.stack([np.zeros(outputs.shape), outputs - np.array(model.threshold)], axis=2)
    else:
        logits = outputs[:, None]
    order = logits.argsort(axis=2, kind="stable")
    rising = np.take_along_axis(special.log_softmax(logits, axis=2), order, axis=2)
    rest = rising + np.log1p(-chances)[..., None]
    rest[..., 1:] = np.logaddexp(rest[..., 1:], np.logaddexp.accumulate(rising, axis=2)[..., :-1])
    return -np.take_along_axis(rest, order.argsort(axis=2), axis=2)


def _storable(scenario: Scenario, noise: GivenNoise) -> dict[str, Noise]:
    """For the scale. Any noise keeps the coverage, so a Gaussian of the same size stands in for others."""
    stack, kept = scenario.model.stack_on(scenario.graph), dict(on_features(scenario, noise))
    for name, own in kept.items():
        if type(own) not in STORED_KINDS.values():
            std = whole_distribution(stack.noise({name: own}), scenario.graph, scenario.features).entry_std()
            std = stack.split(np.broadcast_to(std, stack.shape))[name]
            kept[name] = IndependentNoise(std[0] if (std == std[0]).all() else std)
    return kept


def _in_words(scenario: Scenario, noise: GivenNoise | None) -> str:
    if noise is None:
        return "no more noise than the held-out features have"
    words = scenario.model.stack_on(scenario.graph).noise(noise).in_words
    return "the stated noise" if words == Noise.in_words else f"the stated {words}"
