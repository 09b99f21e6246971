"""Each node's own moments, a group of nodes at a time where all of them would not fit in memory."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from uamp._util.runtime import check_memory, runtime
from uamp.errors import TooLarge
from uamp.models.form.dag import Form
from uamp.models.form.operations import Aggregate, Bias
from uamp.models.form.walk import forward
from uamp.models.receptive.chunking import consecutive_groups
from uamp.models.receptive.field import ReceptiveField, Targets
from uamp.moments.covariance.patterns import FEWER_NODES, Layout
from uamp.moments.covariance.plan import Plan
from uamp.moments.covariance.sparse.blocks import SparseCovariance
from uamp.moments.expansions.rules import MomentRules, State, Update, propagated

MOST_RENUMBERED = 50_000  # A larger graph is likely to be divided.
MOST_HUB_BYTES = 2e12  # Of one node's pairs of neighbours. More would take over an hour, even in pieces.
CHUNK_BYTES = 2e8  # In a sparse graph, larger groups share hardly more work, and miss the cache.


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
            or any(op.constant.ndim == 2 for op in form.all_of(Bias))
        ):
            return self._at_once(field, limit)
        order = reverse_cuthill_mckee(operator)[::-1]
        permuted = operator[order][:, order]
        form = form.replaced({hop: Aggregate(permuted) for hop in form.all_of(Aggregate)})
        renumbered = ReceptiveField(
            field.nodes[order], form, field.inputs[order], field.noise.only(order), field.sources[order]
        )
        back = np.argsort(order)
        return NodeMoments(*(array[back] for array in self._at_once(renumbered, limit)))

    def _parts(self, field: ReceptiveField) -> Iterator[tuple[Targets, NodeMoments]]:
        limit, paths = min(CHUNK_BYTES, runtime().usual_bytes / 3), field.path_counts
        # With branches there is no one last hop, so only halving divides the work further.
        degrees = np.diff(field.operators[-1].indptr) if field.form.is_chain else np.ones_like(paths)
        cost = _pair_bytes(field) * degrees.astype(float) ** 2
        if cost.max() > MOST_HUB_BYTES:
            raise TooLarge(
                f"the neighbours of node {field.nodes[cost.argmax()]} have pairs of about "
                f"{cost.max() / 1e9:,.0f} GB: {FEWER_NODES}"
            )
        # The farthest-reaching nodes go first, so that a refusal comes at once.
        for targets in sorted(
            consecutive_groups(cost + 64 * paths, limit), key=lambda group: -paths[group].max()
        ):
            if len(targets) == 1 and cost[targets[0]] > limit:
                yield targets, self._hub(field.only(targets), limit)
            else:
                yield from self._halved(field, targets[np.argsort(-paths[targets], kind="stable")])

    def _halved(self, field: ReceptiveField, targets: Targets) -> Iterator[tuple[Targets, NodeMoments]]:
        """The groups were sized by the last hop. If an earlier one needs more memory, they are halved."""
        try:
            part = self._at_once(field.only(targets), runtime().usual_bytes if len(targets) > 1 else None)
        except TooLarge:
            if len(targets) == 1:
                raise
            for half in np.array_split(targets, 2):
                yield from self._halved(field, half)
        else:
            yield targets, part

    def _hub(self, field: ReceptiveField, limit: float) -> NodeMoments:
        """One node with too many neighbours to hold all their pairs.

        Its last hop is split into P pieces. The covariance of their sum is that of each sum of two pieces,
        added up, less P - 2 times that of each single piece. These small sums are treated like nodes.
        """
        chain, row = list(field.form), field.operators[-1]
        last = chain.index(field.form.all_of(Aggregate)[-1])
        size = int(np.sqrt(limit / _pair_bytes(field)) / 2)
        if size < 2:
            return self._at_once(field, None)
        starts = [*range(0, row.nnz, size), row.nnz]
        count = len(starts) - 1
        needed = 48 * count * row.nnz + 4 * count**2 * field.widths[-1] ** 2
        check_memory(needed, f"summing the neighbours of node {field.nodes[0]} in pieces", FEWER_NODES)
        pieces = sparse.csr_array((row.data, row.indices, starts), (count, row.shape[1]))
        first, second = np.array([*combinations(range(count), 2)]).T
        sums = sparse.vstack([pieces, pieces[first] + pieces[second]], format="csr")
        head = replace(
            field, nodes=field.nodes.repeat(sums.shape[0]), form=Form.chain([*chain[:last], Aggregate(sums)])
        )
        mean, blocks, shifts = replace(self, advance=None)(head)
        block = blocks[count:].sum(axis=0) - (count - 2) * blocks[:count].sum(axis=0)
        cov = SparseCovariance(sparse.eye_array(1, dtype=bool, format="csr"), block[None])
        state = State(mean[:count].sum(axis=0, keepdims=True), cov, shifts[:count].sum(axis=0, keepdims=True))
        state = forward(Form.chain(chain[last + 1 :]), MomentRules(self.update, iter(())), state)
        if self.advance:
            self.advance(1)
        return NodeMoments.of(state)


def _pair_bytes(field: ReceptiveField) -> float:
    """For an ordered pair of an output's neighbours: half a block, and its indices."""
    # The features themselves form no block, and a first layer that narrows has already taken their place.
    widths = field.widths[field.noise.weight is None :] or field.widths
    return 4 * max(widths) ** 2 + 24
