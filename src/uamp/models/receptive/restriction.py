"""Cut a form down to the rows that some of its output rows depend on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from jaxtyping import Int
from scipy import sparse

from uamp.models.form.dag import Form
from uamp.models.form.groups import Groups
from uamp.models.form.operations import Aggregate, Operation, OverGroups
from uamp.models.form.walk import Rules, backward


class RowSet(Protocol):
    """The rows of one value that are needed."""

    @property
    def rows(self) -> Int[np.ndarray, " rows"]: ...

    def through(self, operator: sparse.csr_array) -> tuple[Any, Self]:
        """These rows of the operator without its unused columns, and the columns that remain."""

    def in_groups(self, groups: Groups) -> tuple[Groups, Self]:
        """As `through`. Each group's entries keep their order."""

    @classmethod
    def union(cls, operators: Sequence[Any], columns: Sequence[Self]) -> tuple[list[Any], Self]:
        """For results of `through` that read one value: the operators on all their columns, and those."""


Needed = TypeVar("Needed", bound=RowSet)


class Restriction(NamedTuple):
    """Its tables are for the smaller form's operations that are not linear."""

    form: Form
    sources: Any
    """The input's rows."""
    units: dict[Operation, Any]
    """The rows of each one's value."""
    operands: dict[Operation, tuple[Any, ...]]
    """The rows of each one's inputs."""
    original: dict[Operation, Operation]
    """What each was in the larger form."""

    @classmethod
    def of(cls, form: Form, outputs: RowSet) -> Self:
        rules = _Restriction()
        sources = backward(form, rules, outputs)
        return cls(form.replaced(rules.new), sources, rules.units, rules.operands, rules.original)


def restricted(form: Form, outputs: Needed) -> tuple[Form, Needed, dict[Operation, Needed]]:
    return Restriction.of(form, outputs)[:3]


class _Restriction(Rules):
    analysis = "receptive fields"

    linear_map = Rules.unchanged
    sum = concatenate = Rules.to_each

    def __init__(self) -> None:
        self.new: dict[Operation, Any] = {}
        self.units: dict[Operation, Any] = {}
        self.operands: dict[Operation, tuple[Any, ...]] = {}
        self.original: dict[Operation, Operation] = {}

    def aggregate(self, op: Aggregate, needed: RowSet) -> RowSet:
        operator, columns = needed.through(op.operator)
        self.new[op] = Aggregate(operator)
        return columns

    def bias(self, op: Operation, needed: RowSet) -> RowSet:
        if op.rows:
            self.new[op] = op.on_rows(needed.rows)
        return needed

    scale = bias

    def entrywise(self, op: Operation, needed: RowSet) -> Any:
        return self._noted(op, needed, (needed,) * (1 + op.joins))

    normalise = product = entrywise

    def maximum(self, op: OverGroups, needed: RowSet) -> Any:
        grouping, members = zip(*map(needed.in_groups, op.grouping), strict=True)
        self.new[op] = op.regrouped(*grouping)
        return self._noted(op, needed, members)

    attention = maximum

    def _noted(self, op: Operation, needed: RowSet, operands: tuple[RowSet, ...]) -> Any:
        new = self.new.get(op, op)
        self.units[new], self.operands[new], self.original[new] = needed, operands, op
        return operands if op.joins else operands[0]

    def merge(self, received: dict[Aggregate, RowSet]) -> RowSet:
        columns = list(received.values())
        operators, needed = columns[0].union([self.new[reader].operator for reader in received], columns)
        self.new.update(zip(received, map(Aggregate, operators), strict=True))
        return needed


@dataclass(frozen=True, eq=False)
class SharedRows:
    """One set of rows for all output nodes together."""

    rows: Int[np.ndarray, " rows"]

    def through(self, operator: sparse.csr_array) -> tuple[sparse.csr_array, "SharedRows"]:
        """Its cost follows the entries of these rows, not the size of the graph."""
        everything = len(self.rows) == operator.shape[0] and (np.diff(self.rows) == 1).all()
        part = operator if everything else operator[self.rows]
        if part.nnz == 0:
            # No value may be empty, even where all degrees are zero.
            return sparse.csr_array((len(self.rows), 1)), SharedRows(np.zeros(1, np.int64))
        if 16 * part.nnz < part.shape[1]:
            columns, indices = np.unique(part.indices, return_inverse=True)
        else:
            used = np.zeros(part.shape[1], bool)
            used[part.indices] = True
            if used.all():
                return part, SharedRows(np.arange(len(used)))
            columns, indices = np.flatnonzero(used), (used.cumsum(dtype=part.indices.dtype) - 1)[part.indices]
        return _with_indices(part, indices, len(columns)), SharedRows(columns)

    def in_groups(self, groups: Groups) -> tuple[Groups, "SharedRows"]:
        part, members = self.through(groups.pattern)
        return Groups.of(part.indptr, part.indices, part.shape[1]), members

    @classmethod
    def union(
        cls, operators: Sequence[sparse.csr_array], columns: Sequence[Self]
    ) -> tuple[list[sparse.csr_array], Self]:
        rows = np.unique(np.concatenate([each.rows for each in columns]))
        places = [np.searchsorted(rows, each.rows) for each in columns]
        pairs = zip(operators, places, strict=True)
        return [_with_indices(part, place[part.indices], len(rows)) for part, place in pairs], cls(rows)


def _with_indices(
    part: sparse.csr_array, indices: Int[np.ndarray, " entries"], columns: int
) -> sparse.csr_array:
    return sparse.csr_array(
        (part.data, indices.astype(part.indices.dtype), part.indptr), (part.shape[0], columns)
    )
