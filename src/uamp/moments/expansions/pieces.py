"""The expansions near a hub, whose neighbours have too many pairs to hold at once.

A hop is split by its columns into P pieces. The covariance of their sum is that of each sum of two pieces,
added up, less P - 2 times that of each single piece.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy import sparse

from uamp._kernels.boolean_product import boolean_product
from uamp.errors import TooLarge
from uamp.models.form.dag import Form
from uamp.models.form.operations import Aggregate, Operation
from uamp.models.form.walk import forward
from uamp.models.receptive.field import ReceptiveField
from uamp.moments.covariance.patterns import Layout, count_walks, diagonal
from uamp.moments.covariance.plan import Plan
from uamp.moments.covariance.sparse.blocks import SparseCovariance
from uamp.moments.covariance.sparse.factored import FactoredCovariance
from uamp.moments.expansions.rules import MomentRules, State, Update, propagated

FEWEST_PIECES = 3  # Two pieces together are the whole hop again.


def pair_bytes(field: ReceptiveField) -> float:
    """For an ordered pair of a row's neighbours: half a block, and its indices."""
    # The features themselves form no block, and a first layer that narrows has already taken their place.
    widths = field.widths[field.noise.weight is None :] or field.widths
    return 4 * max(widths) ** 2 + 24


@dataclass(frozen=True)
class InPieces:
    """For a chain. It goes back to the hop that has too many pairs, and splits that one."""

    update: Update
    layout: Layout
    limit: float

    def __call__(self, field: ReceptiveField, wanted: sparse.csr_array) -> State:
        """The state at the output, with the blocks of the pattern `wanted`."""
        if plan := self._plan(field, wanted):
            return propagated(field, plan, self.update)
        chain, hop = list(field.form), field.form.hops[-1]
        head, tail, links = (
            chain[: chain.index(hop)],
            chain[chain.index(hop) + 1 :],
            hop.operator.astype(bool).T.tocsr(),
        )
        columns = links.shape[0]
        needed = pair_bytes(field) * min(count_walks(wanted, links), columns**2)
        if needed > self.limit / 2 and columns >= FEWEST_PIECES:
            enough = int(np.clip(np.ceil(4 * np.sqrt(needed / self.limit)), FEWEST_PIECES, columns))
            state = self._summed(field, head, wanted, enough)
        else:
            before = boolean_product(links, boolean_product(links, wanted).T.tocsr()) + diagonal(columns)
            state = self(replace(field, nodes=np.arange(columns), form=Form.chain(head)), before)
            tail = [hop, *tail]
        return forward(Form.chain(tail), MomentRules(self.update, iter([wanted])), state)

    def _plan(self, field: ReceptiveField, wanted: sparse.csr_array) -> Plan | None:
        """None if it does not fit. A first hop cannot be made smaller, so it may take all the memory."""
        # The dense layout hands back nothing but each row's own block.
        layout = self.layout if wanted.nnz == wanted.shape[0] else "sparse"
        if len(field.operators) == 1:
            return Plan.of(field, whole=False, layout=layout, output=wanted)
        with suppress(TooLarge):
            return Plan.of(field, whole=False, layout=layout, limit=self.limit, output=wanted)
        return None

    def _summed(
        self, field: ReceptiveField, head: list[Operation], wanted: sparse.csr_array, enough: int
    ) -> State:
        hop, count = field.operators[-1], FEWEST_PIECES

        def part(*pieces: int) -> ReceptiveField:
            operator = hop.copy()
            operator.data[~np.isin(hop.indices % count, pieces)] = 0
            operator.eliminate_zeros()
            return replace(field, form=Form.chain([*head, Aggregate(operator)])).cut_to(
                np.arange(hop.shape[0])
            )

        # Many of the pairs that were counted may be known to be zero, and fewer pieces are then enough.
        while count < enough and not self._plan(part(0, 1), wanted):
            count = min(enough, count + count // 3)
        mean = shifts = blocks = np.zeros(())
        for piece in range(count):
            single = self(part(piece), wanted)
            cov = _as_blocks(single)
            mean, shifts, blocks = (
                mean + single.mean,
                shifts + single.shifts,
                blocks - (count - 2) * cov.blocks,
            )
        for two in combinations(range(count), 2):
            blocks += _as_blocks(self(part(*two), wanted)).blocks
        return State(mean, replace(cov, blocks=blocks), shifts)


def _as_blocks(state: State) -> SparseCovariance:
    cov = state.cov.expanded() if isinstance(state.cov, FactoredCovariance) else state.cov
    assert isinstance(cov, SparseCovariance)
    return cov
