"""An operator on the rows, as a function of the changes that are made to the edges."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from uamp.graphs.changes import FIXED
from uamp.models.program.traced import selection

NO_NODE = -1


class Power(NamedTuple):
    """For each row, `max(degree, floor) ** exponent` of a node's degree. A degree of zero may give zero."""

    degrees: sparse.csr_array
    """(nodes, 1 + changes): what is always in each node's degree, and what each change's edges put in."""
    nodes: Int[np.ndarray, " rows"]
    exponent: float = 1
    floor: float = 0.0
    masked: bool = False
    """Infinity is replaced by zero."""

    @classmethod
    def of(
        cls, nodes: np.ndarray, change: np.ndarray, weights: np.ndarray, shape: tuple[int, int]
    ) -> "Power":
        """The degrees that these weights add up to. `shape` counts the nodes and the changes."""
        degrees = sparse.csr_array((weights, (nodes, change - FIXED)), (shape[0], 1 + shape[1]), dtype=float)
        return cls(degrees, np.arange(shape[0]))

    @property
    def is_finite(self) -> bool:
        """On every graph."""
        least = self.degrees[:, [0]].toarray()[self.nodes]
        return self.masked or self.exponent >= 0 or self.floor > 0 or bool(least.all())


@dataclass(frozen=True, eq=False)
class Hop:
    """A row is the sum of its present slots' messages, times a power of the sum of their degrees.

    A row has a slot for each change that touches it, which is present while that change's edges are, and
    one for all that is fixed. It stands in for the operator of an `Aggregate`.
    """

    starts: Int[np.ndarray, " rows+1"]
    node: Int[np.ndarray, " rows"]
    """It is an end of all the row's changes."""
    change: Int[np.ndarray, " slots"]
    degree: Float[np.ndarray, " slots"]
    messages: sparse.csr_array
    """(slots, the input's rows)"""
    exponent: float = 0.0
    floor: float = 0.0

    @classmethod
    def of(
        cls,
        messages: sparse.csr_array,
        receiver: Int[np.ndarray, " messages"],
        change: Int[np.ndarray, " messages"],
        node: Int[np.ndarray, " rows"],
        power: Power | None = None,
    ) -> Self:
        degrees = sparse.coo_array(power.degrees[power.nodes] if power else (len(node), 1))
        rows, columns = np.append(receiver, degrees.row), np.append(change - FIXED, degrees.col)
        base = 1 + columns.max(initial=0)
        slots, slot = np.unique(rows.astype(np.int64) * base + columns, return_inverse=True)
        return cls(
            np.searchsorted(slots // base, np.arange(len(node) + 1)),
            node,
            slots % base + FIXED,
            np.bincount(slot[len(receiver) :], degrees.data, len(slots)).astype(float),
            sparse.csr_array(selection(slot[: len(receiver)], len(slots)).T @ messages),
            *((float(power.exponent), float(power.floor)) if power else (0.0, 0.0)),
        )

    @classmethod
    def fixed(cls, operator: sparse.csr_array) -> Self:
        rows = operator.shape[0]
        return cls(
            np.arange(rows + 1), np.full(rows, NO_NODE), np.full(rows, FIXED), np.zeros(rows), operator
        )

    @classmethod
    def scaling(cls, power: Power) -> Self:
        rows = np.arange(len(power.nodes))
        return cls.of(selection(rows, len(rows)), rows, np.full(len(rows), FIXED), power.nodes, power)

    def normalised(self, power: Power) -> Self:
        """A plain sum, times a power of its own nodes' degrees."""
        receiver = np.arange(len(self.node)).repeat(np.diff(self.starts))
        return self.of(self.messages, receiver, self.change, self.node, power)
