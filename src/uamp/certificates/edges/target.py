"""The part of a varying form that one output row depends on, with the changes that can reach it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Int
from scipy import sparse

from uamp.certificates.edges.hops import Hop
from uamp.certificates.edges.kernels import Slots
from uamp.graphs.changes import FIXED, Changes, EdgeChanges
from uamp.models.form.dag import Form
from uamp.models.form.operations import INPUT, Aggregate, Operation

Numbers = Int[np.ndarray, " numbers"]


@dataclass(frozen=True, eq=False)
class Target:
    form: Form
    """Its operators are `Slots`."""
    sources: Numbers
    """The rows of the input that it reads."""
    changes: Changes
    """Nearest first. The target numbers its changes in this order."""
    nodes: Numbers
    """The ends of those changes. The target numbers its nodes in this order."""
    ends: Int[np.ndarray, "changes 2"]
    owner: Int[np.ndarray, " changes"]
    """The end that is nearer to the target."""

    @classmethod
    def of(cls, form: Form, rows: Numbers, changes: EdgeChanges) -> Self:
        """All the form's operators must be `Hop`s, and the rows must rise."""
        needed, slots = _needed_rows(form, rows)
        listed = [
            (
                op.operator.change[own],
                op.operator.node[needed[op]].repeat(_sizes(op.operator.starts, needed[op])),
            )
            for op, own in slots.items()
        ]
        change, node = np.hstack([np.empty((2, 0), int), *listed])
        change, node = change[change != FIXED], node[change != FIXED]
        unique, first = np.unique(change, return_index=True)
        _, first_of_node, of_node = np.unique(node, return_index=True, return_inverse=True)
        order = np.argsort(first_of_node[of_node[first]], kind="stable")
        nodes, ends = np.unique(changes.pairs[unique[order]], return_inverse=True)
        owner = np.searchsorted(nodes, node[first[order]])
        ranks, owned = (
            np.append(np.argsort(order), FIXED),
            np.append(np.bincount(owner, minlength=len(nodes)), 0),
        )

        def cut(hop: Hop, rows: Numbers, own: Numbers, read: Numbers) -> Aggregate:
            sizes, entries = _sizes(hop.starts, rows), _ranges(hop.messages.indptr, own)
            node, change = _places(nodes, hop.node[rows]), ranks[_places(unique, hop.change[own])]
            is_owned = (change != FIXED) & (np.append(owner, FIXED)[change] == node.repeat(sizes))
            return Aggregate(
                Slots(
                    _starts(sizes),
                    node,
                    np.bincount(np.arange(len(rows)).repeat(sizes), is_owned, len(rows)) == owned[node],
                    change,
                    is_owned,
                    hop.degree[own],
                    _starts(_sizes(hop.messages.indptr, own)),
                    np.searchsorted(read, hop.messages.indices[entries]),
                    hop.messages.data[entries],
                    hop.exponent,
                    hop.floor,
                )
            )

        steps: dict[Operation, tuple[Operation, ...]] = {}
        new: dict[Operation, Operation] = {INPUT: INPUT}

        def taken(value: Operation, rows: Numbers, repeated: bool) -> Operation:
            if len(rows) == len(needed[value]) and not repeated:
                return new[value]
            places, own = np.searchsorted(needed[value], rows), np.arange(len(rows))
            hop = Hop.fixed(sparse.csr_array((np.ones(len(rows)), places, np.arange(len(rows) + 1))))
            steps[op := cut(hop, own, own, np.arange(len(needed[value])))] = (new[value],)
            return op

        for op, inputs in form.inputs_of.items():
            if isinstance(op, Aggregate):
                new[op], read = cut(op.operator, needed[op], slots[op], needed[inputs[0]]), [new[inputs[0]]]
            else:
                read = [taken(each, needed[op], inputs.count(each) > 1) for each in inputs]
                new[op] = op.on_rows(needed[op])
            steps[new[op]] = tuple(read)
        return cls(Form(steps), needed[INPUT], unique[order], nodes, ends.reshape(-1, 2), owner)


def _needed_rows(form: Form, rows: Numbers) -> tuple[dict[Operation, Numbers], dict[Aggregate, Numbers]]:
    """Of each value, and the slots of each hop, from the output backwards. No value is left empty."""
    needed, slots = {form.output: rows}, {}
    for op, inputs in reversed(form.inputs_of.items()):
        read = needed[op]
        if isinstance(op, Aggregate):
            messages = op.operator.messages
            slots[op] = _ranges(op.operator.starts, read)
            read = messages.indices[_ranges(messages.indptr, slots[op])]
        for each in inputs:
            needed[each] = np.union1d(needed.get(each, read[:1] if len(read) else [0]), read)
    return needed, slots


def _sizes(starts: Numbers, chosen: Numbers) -> Numbers:
    return starts[chosen + 1] - starts[chosen]


def _starts(sizes: Numbers) -> Numbers:
    return np.append(0, sizes.cumsum())


def _ranges(starts: Numbers, chosen: Numbers) -> Numbers:
    sizes = _sizes(starts, chosen)
    return np.arange(sizes.sum()) + (starts[chosen] - _starts(sizes)[:-1]).repeat(sizes)


def _places(listed: Numbers, numbers: Numbers) -> Numbers:
    """In a sorted list, or -1."""
    places = np.searchsorted(listed, numbers)
    return np.where(np.append(listed, -2)[places] == numbers, places, -1)
