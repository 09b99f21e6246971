"""The held-out data of a calibration, and what is seen of it under noise."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from uamp._util.checks import finite_array, refuse_entries
from uamp._util.gaussian import clipped_root
from uamp._util.lookup import Lookup
from uamp.errors import UampError
from uamp.graphs.graph import Graph, check_graph
from uamp.models.inputs import GivenFeatures
from uamp.models.model import Model, ready_model
from uamp.models.receptive.opaque_field import Field, any_field
from uamp.moments.sampling.method import Sampling
from uamp.noise.edges import EdgeNoise
from uamp.noise.kinds import GivenNoise, IndependentNoise, Noise, whole_distribution

EXACT = IndependentNoise(0)
DEVIATION_DRAWS = 100  # Their error of 7% costs a little width, and no coverage.

Rows = Int[np.ndarray, " rows"]
Outputs = Float[np.ndarray, "rows outputs"]


@dataclass(frozen=True, eq=False)
class Scenario:
    model: Model
    graph: Graph
    features: Float[np.ndarray, "sources channels"]
    """All inputs, stacked. It is a copy."""
    given_rows: Rows
    """For each row of the output, its number as the user gave it."""

    @classmethod
    def of(cls, model: Model, graph: Graph, features: GivenFeatures, like: Graph | None = None) -> Self:
        """If `like` names the same nodes, they are put into its order."""
        check_graph(graph)
        if (order := _order(graph, like)) is not None:
            assert like
            graph = replace(graph, edges=order.argsort()[graph.edges], names=like.names)
        model = ready_model(model, graph, features)
        matrix, stack = model.check_features(graph, features), model.stack_on(graph)
        for name, part in stack.split(matrix).items():
            if order is not None and stack.inputs[name].kind == "node":
                part[:] = part[order]
        is_moved = order is not None and model.row_kind == "node"
        return cls(model, graph, matrix, np.asarray(order) if is_moved else np.arange(model.num_rows(graph)))

    def check_rows_are_those_on(self, first: Graph) -> None:
        kind, size, graph = self.model.row_kind, self.model.num_rows(first), self.graph
        if len(self.given_rows) != size:
            fault = f"{size:,} of them, not {len(self.given_rows):,}"
        elif kind == "edge" and (graph.edges != first.edges).any():
            fault = "the same edges, in the same order"
        elif kind == "node" and graph.names is not None and first.names is not None:
            lacking = np.delete(
                first.names, [k for k in Lookup(first.names).positions(graph.names) if k >= 0]
            )
            fault = f"the same names, and this one lacks {str(lacking[0])!r}" if len(lacking) else ""
        else:
            fault = ""
        if fault:
            raise UampError(f"each {kind} is calibrated on its own, so every scenario needs {fault}")

    def field(self, noise: GivenNoise, rows: Rows) -> Field:
        return any_field(self.model, self.graph, self.features, noise, rows, cut=False)

    def outputs(self, rows: Rows) -> Outputs:
        return finite_array(self.field(EXACT, rows).logits(), "the model's outputs")

    def deviations(self, noise: GivenNoise, rows: Rows, rng: np.random.Generator) -> Outputs:
        """The draws are fresh, and as many for any rows, so that their error is alike in all calls."""
        sampling = Sampling(draws=DEVIATION_DRAWS, seed=int(rng.integers(2**63)))
        return clipped_root(sampling.moments(self.field(noise, rows), whole=False).variance)

    def seen(self, noise: GivenNoise, groups: list[Rows], rng: np.random.Generator) -> Iterator["Scenario"]:
        """For each group of rows, this scenario under a fresh draw of the noise. Each outdates the last."""
        stack = self.model.stack_on(self.graph)
        whole = whole_distribution(stack.noise(on_features(self, noise)), self.graph, self.features)
        if isinstance(noise, EdgeNoise):
            self.field(noise, groups[0])  # It refuses the models that cannot take this noise.
            drawn = zip(
                whole.noisy(self.features, rng, len(groups)), noise.graphs(self.graph, rng), strict=False
            )
            yield from (self.of(self.model, graph, x[stack.rows_with(kept)]) for x, (graph, kept) in drawn)
            return
        noisy = replace(self, features=self.features.copy())
        for rows in groups:
            sources = self.field(EXACT, rows).sources if len(groups) > 1 else np.arange(len(self.features))
            noisy.features[sources] = next(whole.only(sources).noisy(self.features[sources], rng, 1))
            yield noisy


def _order(graph: Graph, like: Graph | None) -> Rows | None:
    """The number in `graph` of each of the other's nodes, if both have the same names in another order."""
    if like is None or like is graph or like.names is None or graph.names is None:
        return None
    places, numbers = Lookup(like.names).positions(graph.names), np.arange(like.num_nodes)
    return (
        places.argsort() if np.array_equal(np.sort(places), numbers) and (places != numbers).any() else None
    )


def on_features(scenario: Scenario, noise: GivenNoise) -> Mapping[str, Noise]:
    """The noise on each input that has some."""
    own = noise.features if isinstance(noise, EdgeNoise) else noise
    return (
        {} if own is None or own is EXACT else scenario.model.stack_on(scenario.graph).named(own, "the noise")
    )


def split_scenarios(graph: Any, features: Any) -> list[tuple[Graph, GivenFeatures]] | None:
    """None if they are not stacks. What is not a stack is shared by all scenarios."""
    named = features if isinstance(features, Mapping) else {"": features}
    counts = {len(each) for each in named.values() if _is_stack(each)}
    counts |= {len(graph)} if isinstance(graph, list | tuple) else set()
    if len(counts) > 1:
        raise UampError(f"the graphs and the inputs must have as many scenarios each, not {sorted(counts)}")
    if not counts:
        return None

    def one(k: int) -> tuple[Graph, GivenFeatures]:
        own = {name: each[k] if _is_stack(each) else each for name, each in named.items()}
        return graph[k] if isinstance(graph, list | tuple) else graph, own if named is features else own[""]

    return [one(k) for k in range(counts.pop())]


def _is_stack(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return bool(values) and (isinstance(values[0], Mapping) or np.ndim(values[0]) == 2)
    return getattr(values, "ndim", 0) == 3


def checked_truth(truth: ArrayLike, model: Model, shape: tuple[int, ...]) -> Float[np.ndarray, "... outputs"]:
    """With NaN where it is unknown. `shape` has the scenarios, if any, and the rows."""
    values = finite_array(truth, "truth", allow_nan=True)
    width = model.num_classes if model.regression or model.multilabel else 1
    if values.shape not in [(*shape, width), *[shape] * (width == 1)]:
        axes = ", ".join(
            ["scenarios"] * (len(shape) - 1) + [f"{model.row_kind}s"] + ["outputs"] * (width > 1)
        )
        raise UampError(
            f"truth must have the shape ({axes}), here {(*shape, width) if width > 1 else shape}, not "
            f"{values.shape}: put NaN where it is unknown"
        )
    if not model.regression:
        classes = 2 if model.has_threshold else model.num_classes
        wrong = ~(np.isin(values, np.arange(-1, classes)) | np.isnan(values))
        refuse_entries(values, wrong, "a classifier's truth", f"classes from 0 to {classes - 1}, or -1")
        values[values < 0] = np.nan
    return values.reshape(*shape, width)
