"""An opaque model and its noisy input. Only running it can show which rows an output depends on."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice, repeat, starmap
from typing import Self

import numpy as np
from jaxtyping import Bool, Int
from numpy.typing import ArrayLike

from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.architectures.imported import ImportedModel
from uamp.models.architectures.opaque import Features, Function, OpaqueModel, Outputs, Pullback
from uamp.models.architectures.probes import other_features
from uamp.models.form.evaluation import evaluate
from uamp.models.inputs import GivenFeatures, Matrix
from uamp.models.model import Model, ready_model
from uamp.models.receptive.field import ReceptiveField, Targets, receptive_field
from uamp.noise.distribution import NoiseDistribution
from uamp.noise.edges import EdgeNoise
from uamp.noise.kinds import GivenNoise, IndependentNoise, whole_distribution

PATHS, PATH_NODES = 8, 32  # The graph on which a model shows how many hops it looks.
MOST_SHARE = 0.5  # Of the nodes and edges. A larger neighbourhood is not worth cutting out.
ROUNDINGS = 30  # Sums in another order may differ by so many last places of a row's largest output.


@dataclass(frozen=True, eq=False)
class OpaqueField:
    nodes: Int[np.ndarray, " nodes"]
    model: OpaqueModel
    inputs: Features
    noise: NoiseDistribution
    rows: Int[np.ndarray, " sources"] | None = field(default=None, kw_only=True)
    """Of the features, if `model` reads only these. Its outputs keep the numbers of the whole graph."""

    @property
    def sources(self) -> Int[np.ndarray, " sources"]:
        return np.arange(len(self.inputs)) if self.rows is None else self.rows

    @property
    def most_channels(self) -> int:
        return self.inputs.shape[1]

    @property
    def is_noisy(self) -> bool:
        return not self.noise.is_zero

    def only(self, targets: Targets) -> Self:
        return replace(self, nodes=self.nodes[targets])

    def logits(self) -> Outputs:
        return self.model.function(self.inputs)[self.nodes]

    def functions(self, rng: np.random.Generator) -> Iterator[Callable[[Features], Outputs]]:
        """The model for each draw."""
        return repeat(self.model.function)

    def noisy_logits(self, draws: int, rng: np.random.Generator) -> Iterator[Outputs]:
        """One draw at a time, because the function takes one matrix of features."""
        noisy = self.noise.noisy(self.inputs, rng, draws)
        for features, function in zip(noisy, self.functions(rng), strict=False):
            logits = function(features)[self.nodes]
            if not np.isfinite(logits).all():
                raise UampError("the model's outputs are not finite under this noise")
            yield logits


@dataclass(frozen=True, eq=False)
class RandomGraphField(OpaqueField):
    """A model on random edges, which can only be run too."""

    network: Model
    edges: EdgeNoise

    @property
    def is_noisy(self) -> bool:
        return True

    def functions(self, rng: np.random.Generator) -> Iterator[Callable[[Features], Outputs]]:
        return starmap(self._on, self.edges.graphs(self.model.graph, rng))

    def _on(self, graph: Graph, kept: np.ndarray) -> Callable[[Features], Outputs]:
        model, stack = self.network.ready_for(graph, self.inputs), self.model.stack_on(self.model.graph)
        function = (
            model.function if isinstance(model, OpaqueModel) else partial(evaluate, model.form_on(graph))
        )
        return lambda features: function(features[stack.rows_with(kept)] if stack.has_edges else features)


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """Subgraphs on which an opaque model is checked to give some nodes the outputs of the whole graph."""

    whole: OpaqueField

    def around(self, targets: Targets) -> OpaqueField:
        """The field of these targets. It is the whole graph's if no smaller one passes the check."""
        own, graph = self.whole.only(targets), self.whole.model.graph
        if self.hops is None:
            return own
        reached = np.bincount(own.nodes, minlength=graph.num_nodes) > 0
        # Degrees need the edges of the farthest nodes too, so that is the second try.
        for hop in range(1, self.hops + 2):
            edges = reached[graph.edges[:, 0]] | reached[graph.edges[:, 1]]
            reached[graph.edges[edges]] = True
            if reached.sum() + edges.sum() > MOST_SHARE * (len(reached) + len(edges)):
                break
            with suppress(UampError):  # A module may refuse a graph, such as one without edges.
                if hop >= self.hops and self._agrees(cut := _cut(own, reached, edges)):
                    return cut
        return own

    @cached_property
    def hops(self) -> int | None:
        """How far along a path a change at its start moves any output's last bit. None if it reaches all."""
        model, rng = self.whole.model, np.random.default_rng(0)
        if model.why_bound or model.row_kind != "node" or model.graph.num_nodes <= PATHS * PATH_NODES:
            return None
        place = np.arange(PATHS * PATH_NODES) % PATH_NODES
        steps = np.flatnonzero(place)[:, None] - [1, 0]
        graph = Graph.from_edges(np.vstack([steps, steps[:, ::-1]]), len(place))
        stack, given = model.stack_on(graph), model.stack_on(model.graph).split(self.whole.inputs)
        first = stack.rows_with(place[graph.edges].min(axis=1) == 0, place == 0)[:, None]
        try:
            drawn = {name: rng.choice(x, stack.inputs[name].shape_on(graph)[0]) for name, x in given.items()}
            function, features, farthest = model.on(graph).function, stack.filled(drawn, 0.0), 0
            points = [features, *islice(other_features(features), 1, 3)]
            for before, after in zip(points, points[1:] + points[:1], strict=True):
                moved = (function(before) != function(np.where(first, after, before))).any(axis=1)
                farthest = place[moved].max(initial=farthest)
        except (UampError, ValueError):
            return None
        return int(farthest) if farthest < PATH_NODES // 2 else None

    @cached_property
    def _probes(self) -> list[tuple[Features, Outputs]]:
        """The features, a draw of their noise if there is any, and features far from them."""
        whole, rng = self.whole, np.random.default_rng(0)
        far = 10 * (whole.inputs.std() or 1) * rng.standard_normal(whole.inputs.shape)
        points = whole.inputs, *whole.noise.noisy(whole.inputs, rng, int(whole.is_noisy)), far
        return [(point, whole.model.function(point)) for point in points]

    def _agrees(self, cut: OpaqueField) -> bool:
        for point, outputs in self._probes:
            found, expected = cut.model.function(point[cut.sources])[cut.nodes], outputs[cut.nodes]
            rounding = ROUNDINGS * cut.model.epsilon * np.abs(expected).max(axis=1, keepdims=True)
            if not (np.abs(found - expected) <= rounding).all():
                return False
        return True


def _cut(
    whole: OpaqueField, nodes: Bool[np.ndarray, " nodes"], edges: Bool[np.ndarray, " edges"]
) -> OpaqueField:
    graph, kept = whole.model.graph, np.flatnonzero(nodes)
    subgraph = Graph(np.searchsorted(kept, graph.edges[edges]), graph.weights[edges], len(kept))
    local = whole.model.function_on(subgraph)

    def renumbered(outputs: Outputs) -> Outputs:
        spread = np.zeros((graph.num_nodes, outputs.shape[1]), outputs.dtype)
        spread[kept] = outputs
        return spread

    def with_pullback(features: Features) -> tuple[Outputs, Pullback]:
        assert local.with_pullback
        outputs, pullback = local.with_pullback(features)
        return renumbered(outputs), lambda coefficients: pullback(coefficients[kept])

    function = Function(
        lambda features: renumbered(local.outputs(features)), local.with_pullback and with_pullback
    )
    model = replace(
        whole.model, graph=subgraph, function_on=lambda _: function, why_bound="it was cut from a larger one"
    )
    rows = np.flatnonzero(whole.model.stack_on(graph).rows_with(edges, nodes))
    return OpaqueField(whole.nodes, model, whole.inputs[rows], whole.noise.only(rows), rows=rows)


Field = ReceptiveField | OpaqueField


def any_field(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    noise: GivenNoise,
    nodes: ArrayLike | None,
    *,
    cut: bool = True,
) -> Field:
    """For the analyses that take opaque models too.

    Under noise, those run on the nodes' neighbourhood if they can. A check is no proof, so a certificate
    passes `cut=False`.
    """
    model = ready_model(model, graph, features)
    noise = model.stack_on(graph).noise(noise)
    if isinstance(noise, EdgeNoise):
        return on_random_graphs(model, graph, features, noise, nodes)
    if not isinstance(model, OpaqueModel):
        return receptive_field(model, graph, features, noise, nodes)
    inputs = model.check_features(graph, features)
    whole = OpaqueField(
        model.output_rows(graph, nodes), model, inputs, whole_distribution(noise, graph, inputs)
    )
    if not cut or not whole.is_noisy or len(whole.nodes) > MOST_SHARE * graph.num_nodes:
        return whole
    return Neighbourhoods(whole).around(np.arange(len(whole.nodes)))


def on_random_graphs(
    model: Model, graph: Graph, features: GivenFeatures, noise: EdgeNoise, nodes: ArrayLike | None
) -> RandomGraphField:
    if isinstance(model, ImportedModel) and model.why_bound:
        raise UampError(
            f"this model cannot follow EdgeNoise. It is bound to its graph, because {model.why_bound}"
        )
    stack, inputs = model.stack_on(graph), model.check_features(graph, features)
    if model.row_kind == "edge":
        raise UampError("this model has an output for each edge, which EdgeNoise would take away")
    if noise.add and stack.has_edges:
        raise UampError("an added edge would have no features, so this model takes EdgeNoise without `add=`")
    noise.drop_on(graph)
    function = Function(partial(model, graph), None)
    output = Matrix(model.row_kind, model.num_classes, model.num_rows(graph))
    run = OpaqueModel(graph, stack.inputs, output, lambda _: function, "its edges are random", 0.0)
    on_features = whole_distribution(stack.noise(noise.features or IndependentNoise(0)), graph, inputs)
    return RandomGraphField(model.output_rows(graph, nodes), run, inputs, on_features, model, noise)
