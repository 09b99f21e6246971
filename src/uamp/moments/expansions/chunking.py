"""Each node's own moments, a group of nodes at a time where all of them would not fit in memory."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy.sparse.csgraph import reverse_cuthill_mckee

from uamp._util.runtime import runtime
from uamp.errors import TooLarge
from uamp.models.form.operations import Aggregate
from uamp.models.receptive.chunking import consecutive_groups
from uamp.models.receptive.field import ReceptiveField, Targets
from uamp.moments.covariance.patterns import FEWER_NODES, Layout, diagonal
from uamp.moments.covariance.plan import Plan
from uamp.moments.expansions.pieces import InPieces, pair_bytes
from uamp.moments.expansions.rules import State, Update, propagated

MOST_RENUMBERED = 50_000  # A larger graph is likely to be divided.
MOST_HUB_BYTES = 2e12  # Of one node's pairs of neighbours. More would take over an hour, even in pieces.
CHUNK_BYTES = 2e8  # In a sparse graph, larger groups share hardly more work, and miss the cache.
SMALLEST_PIECES = 16  # Neighbours in two pieces. With fewer, planning them all would take for ever.


class NodeMoments(NamedTuple):
    mean: Float[np.ndarray, "nodes width"]
    blocks: Float[np.ndarray, "nodes width width"]
    shifts: Float[np.ndarray, "nodes vectors width"]

    @classmethod
    def of(cls, state: State) -> Self:
        return cls(state.mean, state.cov.node_blocks(), state.shifts)


@dataclass(frozen=True)
class ChunkedExpansion:
    update: Update
    layout: Layout
    advance: Callable[[float], object] | None = None

    def __call__(self, field: ReceptiveField) -> NodeMoments:
        with suppress(TooLarge):
            return self._renumbered(field)
        whole = None
        for targets, part in self._parts(field):
            whole = whole or NodeMoments(*(np.empty((len(field.nodes), *x.shape[1:])) for x in part))
            for array, values in zip(whole, part, strict=True):
                array[targets] = values
        assert whole
        return whole

    def _at_once(self, field: ReceptiveField, limit: float | None) -> NodeMoments:
        plan = Plan.of(field, whole=False, layout=self.layout, limit=limit)
        return NodeMoments.of(propagated(field, plan, self.update, self.advance))

    def _renumbered(self, field: ReceptiveField) -> NodeMoments:
        """A whole graph in the Cuthill-McKee order, which keeps neighbours' blocks close in memory."""
        form, operator, limit = field.form, field.operators[0], runtime().usual_bytes
        if (
            not len(field.inputs) == len(field.nodes) <= MOST_RENUMBERED
            or any(other is not operator for other in field.operators)
            or any(op.rows for op in form)
        ):
            return self._at_once(field, limit)
        order = reverse_cuthill_mckee(operator)[::-1]
        permuted = operator[order][:, order]
        form = form.replaced({hop: Aggregate(permuted) for hop in form.hops})
        renumbered = ReceptiveField(
            field.nodes[order], form, field.inputs[order], field.noise.only(order), field.sources[order]
        )
        back = np.argsort(order)
        return NodeMoments(*(array[back] for array in self._at_once(renumbered, limit)))

    def _parts(self, field: ReceptiveField) -> Iterator[tuple[Targets, NodeMoments]]:
        paths, of_a_pair = field.path_counts, pair_bytes(field)
        degrees, hubs = np.ones_like(paths), np.zeros_like(paths)
        # With branches there is no one last hop, so only halving divides the work further.
        if field.form.is_chain:
            degrees = np.diff(field.operators[-1].indptr).astype(float)
            hubs = _inner_hubs(field, np.sqrt(runtime().usual_bytes / 3 / of_a_pair))
        if (worst := of_a_pair * np.maximum(degrees, hubs) ** 2).max() > MOST_HUB_BYTES:
            raise TooLarge(
                f"the neighbours of node {field.nodes[worst.argmax()]}, or of a hub near it, have pairs "
                f"of about {worst.max() / 1e9:,.0f} GB: {FEWER_NODES}"
            )
        cost, limit, groups = of_a_pair * degrees**2, min(CHUNK_BYTES, runtime().usual_bytes / 3), []
        # The nodes around one hub go together, because each group has to sum all that hub's pairs.
        for hub in np.unique(hubs):
            near = np.flatnonzero(hubs == hub)
            costs = cost[near] + (0 if hub else 64 * paths[near])
            groups += [near[group] for group in consecutive_groups(costs, limit)]
        # The farthest-reaching nodes go first, so that a refusal comes at once.
        for targets in sorted(groups, key=lambda group: -paths[group].max()):
            if hubs[targets[0]] or (len(targets) == 1 and cost[targets[0]] > limit):
                yield targets, self._in_pieces(field.only(targets))
            else:
                yield from self._halved(field, targets[np.argsort(-paths[targets], kind="stable")])

    def _halved(self, field: ReceptiveField, targets: Targets) -> Iterator[tuple[Targets, NodeMoments]]:
        """The groups were sized by the last hop. If an earlier one needs more memory, they are halved."""
        try:
            part = self._at_once(field.only(targets), runtime().usual_bytes if len(targets) > 1 else None)
        except TooLarge:
            if len(targets) > 1:
                for half in np.array_split(targets, 2):
                    yield from self._halved(field, half)
                return
            if not field.form.is_chain:
                raise
            part = self._in_pieces(field.only(targets))
        yield targets, part

    def _in_pieces(self, field: ReceptiveField) -> NodeMoments:
        # An operation holds its input and a temporary beside its output.
        limit = min(3 * CHUNK_BYTES, runtime().usual_bytes / 2)
        if limit < SMALLEST_PIECES**2 * pair_bytes(field):
            return self._at_once(field, None)
        state = InPieces(self.update, self.layout, limit)(field, diagonal(len(field.nodes)))
        if self.advance:
            self.advance(len(field.nodes))
        return NodeMoments.of(state)


def _inner_hubs(field: ReceptiveField, above: float) -> Float[np.ndarray, " nodes"]:
    """For each output, the largest degree above `above` in the hops between the first and the last, or 0."""
    largest = np.zeros(field.operators[0].shape[0])
    for index, hop in enumerate(field.operators[1:], start=2):
        degrees, reached = np.diff(hop.indptr), np.zeros(hop.shape[0])
        if largest.any():
            reached[degrees > 0] = np.maximum.reduceat(largest[hop.indices], hop.indptr[:-1][degrees > 0])
        largest = np.maximum(reached, degrees * (degrees > above) * (index < len(field.operators)))
    return largest
