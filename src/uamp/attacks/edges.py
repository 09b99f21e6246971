"""The search for a few changed edges that break a claim. It only needs to run the model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from uamp._util.deadline import check_deadline
from uamp.errors import UampError
from uamp.graphs.changes import FIXED, Changes, EdgeChanges
from uamp.graphs.graph import Graph
from uamp.models.model import Model
from uamp.models.receptive.opaque_field import any_field
from uamp.noise.kinds import IndependentNoise
from uamp.specification.claim import Claim

MOST_SINGLES = 256  # The nearest changes, each of which is tried alone.
RIVALS, POOL, BEAM = 3, 16, 3  # For each of the closest conditions: the changes that go on, and the sets.
FLOAT32 = 1e-5  # Of a row's largest output. The module's own arithmetic may not see a smaller margin.
PROBED_SHARES = 1, 0.8, 0.5  # Of the edges.
MOST_HOPS = 8
BATCH_VALUES, BATCH_NODES = 2**22, 2**11  # A model may make its adjacency dense.

Margins = Callable[[Sequence[Changes]], Float[np.ndarray, "sets conditions"]]
Mask = Bool[np.ndarray, " entries"]


def breaking_sets(margins: Margins, nearest: Changes, changes: EdgeChanges, budget: int) -> Iterator[Changes]:
    """A beam search, with the true margins of each set. The smallest sets come first."""
    beam, pool = [np.empty(0, int)], nearest[:MOST_SINGLES]
    for count in range(1, budget + 1):
        grown = np.array([np.sort([*made, new]) for made in beam for new in pool if new not in made])
        if not (
            sets := [each for each in np.unique(grown.reshape(-1, count), axis=0) if changes.allows(each)]
        ):
            return
        values = margins(sets)
        closest = np.argsort(values[:, np.argsort(values.min(axis=0))[:RIVALS]], axis=0, kind="stable")
        if values.min() <= 0:
            yield sets[values.min(axis=1).argmin()]
        pool = np.concatenate(sets)[np.unique(closest[:POOL])] if count == 1 else pool
        width = max(BEAM, MOST_SINGLES // (len(pool) * closest.shape[1]))  # Few changes allow a wide one.
        beam = [sets[each] for each in np.unique(closest[:width])]


@dataclass(frozen=True, eq=False)
class ChangedModel:
    """The model itself, run on changed graphs."""

    model: Model
    features: Float[np.ndarray, "rows channels"]
    changes: EdgeChanges

    def outputs(self, rows: Int[np.ndarray, " rows"], present: Mask) -> Float[np.ndarray, "rows outputs"]:
        """On the whole graph, with these of the full graph's edges."""
        graph, stack = self.changes.full.with_edges(present), self.model.stack_on(self.changes.graph)
        features = self.features[stack.rows_with(present)] if stack.has_edges else self.features
        rows = present.cumsum()[rows] - 1 if self.model.row_kind == "edge" else rows
        return any_field(self.model, graph, features, IndependentNoise(0), rows, cut=False).logits()

    def breaks(self, row: int, claim: Claim, made: Changes) -> bool:
        """A tie counts as the model's label decides it. A margin that is almost zero does not."""
        outputs = self.outputs(np.array([row]), self.changes.present(made))[None]
        margin = claim.at(outputs).min()
        return bool(
            claim.fails(outputs).item() and (margin == 0 or margin < -FLOAT32 * np.abs(outputs).max())
        )

    def own_change(self, row: int) -> int:
        """An output for an edge is about that edge, so it stays."""
        return self.changes.of_edge[row] if self.model.row_kind == "edge" else FIXED

    def attack(self, row: int, claim: Claim, budget: int) -> Changes | None:
        """Sets are scored on copies of a neighbourhood, if that gives the row the whole graph's output."""
        nearest, enough, probes = np.empty(0, int), None, self._probes(row)
        for nodes, edges in self._neighbourhoods(row):
            ring = np.setdiff1d(self.changes.of_edge[edges], [*nearest, FIXED, self.own_change(row)])
            nearest = np.append(nearest, ring)
            if probes and self._is_enough(row, nodes, edges, probes):
                enough = nodes, edges
                break

        def margins(sets: Sequence[Changes]) -> np.ndarray:
            masks = map(self.changes.present, sets)
            if enough:
                return claim.at(self._on_copies(row, *enough, [each[enough[1]] for each in masks])[None])[0]
            return claim.at(np.stack([self.outputs(np.array([row]), each) for each in masks], axis=1))[0]

        found = breaking_sets(margins, nearest, self.changes, budget)
        return next((made for made in found if self.breaks(row, claim, made)), None)

    def _probes(self, row: int) -> list[tuple[Mask, np.ndarray]]:
        """Graphs with more and fewer edges, and the row's outputs there. None if rows cannot be copied."""
        inputs, change = self.model.stack_on(self.changes.graph).inputs.values(), self.changes.of_edge
        if {self.model.row_kind, *(each.kind for each in inputs)} - {"node", "edge"}:
            return []
        chance = np.random.default_rng(0).random(len(self.changes.pairs) + 1)[change]
        masks = [(chance < share) | np.isin(change, [FIXED, self.own_change(row)]) for share in PROBED_SHARES]
        return [(mask, self.outputs(np.array([row]), mask)) for mask in masks]

    def _neighbourhoods(self, row: int) -> Iterator[tuple[Mask, Mask]]:
        """Ever more nodes and edges around a row, and at last all."""
        graph, kind = self.changes.full, self.model.row_kind
        nodes = np.isin(np.arange(graph.num_nodes), graph.edges[row] if kind == "edge" else row)
        for _ in range(MOST_HOPS if kind in ("node", "edge") else 0):
            edges = nodes[graph.edges].any(axis=1)
            nodes[graph.edges[edges]] = True
            yield nodes, edges
        yield np.ones_like(nodes), np.ones(len(graph.edges), bool)

    def _is_enough(self, row: int, nodes: Mask, edges: Mask, probes: list[tuple[Mask, np.ndarray]]) -> bool:
        masks, expected = [mask[edges] for mask, _ in probes], np.vstack([outputs for _, outputs in probes])
        with suppress(UampError):  # A module may refuse a graph, such as one without edges.
            error = np.abs(self._on_copies(row, nodes, edges, masks) - expected).max(axis=1)
            return bool((error <= FLOAT32 * np.abs(expected).max(axis=1)).all())
        return False

    def _on_copies(self, row: int, nodes: Mask, edges: Mask, masks: list[Mask]) -> np.ndarray:
        """The row's outputs, on a copy of the neighbourhood for each mask of its edges."""
        full, stack, size = self.changes.full, self.model.stack_on(self.changes.graph), int(nodes.sum())
        numbers, ends = np.flatnonzero(edges), (nodes.cumsum() - 1)[full.edges[edges]]
        fitting = min(BATCH_NODES // size, BATCH_VALUES // ((size + len(ends)) * stack.shape[1]))
        at_once, outputs = max(len(PROBED_SHARES), fitting), []
        for start in range(0, len(masks), at_once):
            check_deadline()
            copy, edge = np.nonzero(batch := masks[start : start + at_once])
            graph = Graph(ends[edge] + size * copy[:, None], full.weights[numbers[edge]], size * len(batch))
            rows = {"node": np.tile(np.flatnonzero(nodes), len(batch)), "edge": numbers[edge]}
            parts = {name: x[rows[stack.inputs[name].kind]] for name, x in stack.split(self.features).items()}
            outputs.append(self.model(graph, parts)[rows[self.model.row_kind] == row])
        return np.vstack(outputs)
