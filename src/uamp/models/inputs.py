"""A model's named inputs, stacked into the one matrix that its form reads."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Shaped
from numpy.typing import ArrayLike

from uamp._util.checks import finite_array
from uamp._util.frames import RowKind
from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.noise.edges import EdgeNoise
from uamp.noise.kinds import GivenNoise, IndependentNoise, Noise, check_noise
from uamp.noise.stacked import Placed, StackedNoise

GivenFeatures = ArrayLike | Mapping[str, ArrayLike]
"""One matrix, or a dict with one for each named input."""


class Matrix(NamedTuple):
    """The shape of an input or of the output, on any graph."""

    kind: RowKind
    """What its rows are."""
    width: int
    rows: int = 0
    """Their number, unless they are the nodes or the edges."""

    def shape_on(self, graph: Graph) -> tuple[int, int]:
        return {"node": graph.num_nodes, "edge": len(graph.edges)}.get(self.kind, self.rows), self.width


@dataclass(frozen=True, eq=False)
class Stack:
    """Each input has rows of its own, and as many of the first channels as it needs. The others are zero."""

    inputs: Mapping[str, Matrix]
    graph: Graph

    @cached_property
    def places(self) -> dict[str, tuple[slice, slice]]:
        ends = pairwise(
            accumulate((each.shape_on(self.graph)[0] for each in self.inputs.values()), initial=0)
        )
        return {
            name: np.s_[a:b, : each.width]
            for (name, each), (a, b) in zip(self.inputs.items(), ends, strict=True)
        }

    @cached_property
    def shape(self) -> tuple[int, int]:
        rows, channels = (
            max(each.stop for each in parts) for parts in zip(*self.places.values(), strict=True)
        )
        return rows, channels

    @property
    def is_plain(self) -> bool:
        """It is one matrix of node features."""
        return [each.kind for each in self.inputs.values()] == ["node"]

    @property
    def has_edges(self) -> bool:
        return any(each.kind == "edge" for each in self.inputs.values())

    def named(self, given: Any, what: str) -> Mapping[str, Any]:
        """`given` as a dict. With one input, it may come without a name."""
        names = ", ".join(map(repr, self.inputs))
        if not isinstance(given, Mapping):
            if len(self.inputs) > 1:
                raise UampError(f"this model has several inputs, so {what} must be a dict by name: {names}")
            return dict.fromkeys(self.inputs, given)
        if unknown := [name for name in given if name not in self.inputs]:
            raise UampError(f"{what} cannot have {unknown[0]!r}, because the model's inputs are {names}")
        return given

    def matrix(self, features: GivenFeatures) -> Shaped[np.ndarray, "rows channels"]:
        """One array is neither copied nor read."""
        if isinstance(features, np.ndarray) and features.shape == self.shape and len(self.inputs) > 1:
            return features
        parts = {name: self._checked(name, self.named(features, "the features")) for name in self.inputs}
        return self.filled(parts, 0.0)

    def noise(self, given: GivenNoise) -> Noise:
        """The noise on the whole matrix. An input without noise is exact."""
        if isinstance(given, EdgeNoise):
            return given if given.features is None else given.with_features(self.noise(given.features))
        if isinstance(given, StackedNoise) or (
            isinstance(given, IndependentNoise) and not given.std.ndim and not given.std
        ):
            return given
        parts = self.named(given, "the noise")
        for each in parts.values():
            check_noise(each)
            if isinstance(each, EdgeNoise):
                raise UampError(
                    "EdgeNoise is on the graph, and not on an input: write EdgeNoise(...) + {...}"
                )
        if self.is_plain:
            return next(iter(parts.values()), IndependentNoise(0))
        return StackedNoise({name: self._placed(name, parts[name]) for name in self.inputs if name in parts})

    def rows_with(
        self, edges: Bool[np.ndarray, " edges"], nodes: Bool[np.ndarray, " nodes"] | bool = True
    ) -> Bool[np.ndarray, " rows"]:
        """Those that remain when only these edges and nodes do."""
        kept = np.ones(self.shape[0], bool)
        for name, each in self.inputs.items():
            kept[self.places[name][0]] = edges if each.kind == "edge" else nodes
        return kept

    def filled(self, parts: Mapping[str, Any], rest: float | bool) -> Shaped[np.ndarray, "rows channels"]:
        if len(self.inputs) == len(parts) == 1 and np.shape(*parts.values()) == self.shape:
            return np.asarray(*parts.values())
        check_memory(8.0 * self.shape[0] * self.shape[1], "all inputs at the widest one's width", "narrow it")
        whole = np.full(self.shape, rest)
        for name, part in parts.items():
            whole[self.places[name]] = part
        return whole

    def split(self, matrix: Shaped[np.ndarray, "rows channels"]) -> dict[str, np.ndarray]:
        return {name: matrix[place] for name, place in self.places.items()}

    def _placed(self, name: str, noise: Noise) -> Placed:
        (rows, _), own = self.places[name], self.inputs[name]
        apart = replace(Graph.from_edges([], max(1, rows.stop - rows.start)), has_known_edges=False)
        return Placed(noise, rows, own.width, self.graph if own.kind == "node" else apart)

    def _checked(self, name: str, given: Mapping[str, Any]) -> np.ndarray:
        if name not in given:
            raise UampError(f"the features lack the model's input {name!r}")
        alone, values, expected = len(self.inputs) == 1, given[name], self.inputs[name]
        what, (rows, width) = "features" + f"[{name!r}]" * (not alone), expected.shape_on(self.graph)
        plain = alone and type(values) in (np.ndarray, np.memmap)
        array = np.asarray(values) if plain else finite_array(values, what)
        if array.shape != (rows, width):
            owner = "the graph has" if expected.kind in ("node", "edge") else "this input has"
            raise UampError(
                f"{what} have shape {array.shape}, but {owner} {rows} {expected.kind}s "
                f"and the model takes {width} features"
            )
        return array
