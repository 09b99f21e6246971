"""A model as a directed acyclic graph of operations."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse

from uamp.errors import UampError
from uamp.models.form.operations import INPUT, Aggregate, Entrywise, Operation, OverGroups

Kind = TypeVar("Kind", bound=Operation)


@dataclass(frozen=True, eq=False)
class Form:
    """Each operation with the values that it reads. Inputs come before their readers, and the output last.

    A value that has several readers is read only by `Aggregate`s; `checked_form` sees to that. So each
    branch can take just the rows that it needs, and every other operation may overwrite its inputs.
    """

    inputs_of: dict[Operation, tuple[Operation, ...]]

    @classmethod
    def chain(cls, operations: Iterable[Operation]) -> Self:
        return cls({op: (before,) for before, op in pairwise([INPUT, *operations])})

    def __iter__(self) -> Iterator[Operation]:
        return iter(self.inputs_of)

    @property
    def output(self) -> Operation:
        return next(reversed(self.inputs_of), INPUT)

    @property
    def is_chain(self) -> bool:
        return all(len(inputs) == 1 for inputs in self.inputs_of.values())

    @property
    def is_linear(self) -> bool:
        return all(op.is_linear for op in self)

    @property
    def hops(self) -> list[Aggregate]:
        return self.all_of(Aggregate)

    @property
    def activations(self) -> list[Entrywise]:
        return self.all_of(Entrywise)

    @property
    def nonlinear(self) -> list[Operation]:
        return [op for op in self if not op.is_linear]

    @property
    def beyond_activations(self) -> list[Operation]:
        """Those that are neither linear nor activations."""
        return [op for op in self.nonlinear if not isinstance(op, Entrywise)]

    def require_only_activations(self, analysis: str, advice: str) -> None:
        """For an analysis that has no rules beyond them, and might not meet each operation in a walk."""
        if others := self.beyond_activations:
            raise no_rule(others[0], analysis, advice)

    def readers_of(self, value: Operation) -> list[Operation]:
        return [op for op, inputs in self.inputs_of.items() if value in inputs]

    def all_of(self, kind: type[Kind]) -> list[Kind]:
        return [op for op in self if isinstance(op, kind)]

    @cached_property
    def last_reader(self) -> dict[Operation, Operation]:
        """After it, a value is no longer needed."""
        return {value: op for op, inputs in self.inputs_of.items() for value in inputs}

    @cached_property
    def breadth(self) -> int:
        """The most values that are needed at once, between two operations."""
        freed = Counter(self.last_reader.values())
        return max(accumulate((1 - freed[op] for op in self), initial=1))

    def up_to(self, value: Operation) -> Self:
        """The part that computes `value`."""
        needed = {value}
        for op, inputs in reversed(self.inputs_of.items()):
            needed.update(inputs if op in needed else ())
        return type(self)({op: inputs for op, inputs in self.inputs_of.items() if op in needed})

    def then(self, op: Operation) -> Self:
        """With one more operation, on the output."""
        return type(self)(self.inputs_of | {op: (self.output,)})

    def repeated(self, copies: int) -> Self:
        """For so many copies of the input, one below the other."""
        identity = sparse.eye_array(copies)
        new: dict[Any, Any] = {op: Aggregate(sparse.kron(identity, op.operator, "csr")) for op in self.hops}
        new |= {op: op.on_rows(np.tile(np.arange(op.rows), copies)) for op in self if op.rows}
        for op in self.all_of(OverGroups):
            new[op] = op.regrouped(*(groups.repeated(copies) for groups in op.grouping))
        return self.replaced(new)

    def replaced(self, new: Mapping[Any, Operation]) -> Self:
        """With some operations exchanged. An operation that is replaced by `INPUT` drops out."""
        steps = ((new.get(op, op), inputs) for op, inputs in self.inputs_of.items())
        return type(self)(
            {op: tuple(new.get(value, value) for value in inputs) for op, inputs in steps if op is not INPUT}
        )


def no_rule(op: Operation, analysis: str, advice: str = "") -> UampError:
    remedy = f": {advice}" if advice else ""
    return UampError(f"there is no rule for the operation {type(op).__name__} in {analysis}{remedy}")
