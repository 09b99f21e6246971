"""The values of a program that depend on the edges, and how they turn into `Hop`s."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Int
from scipy import sparse

from uamp.certificates.edges.hops import Hop, Power
from uamp.graphs.changes import FIXED, EdgeChanges
from uamp.models.form.operations import Aggregate, Operation
from uamp.models.form.symbolic import SymbolicMatrix
from uamp.models.program.program import replaced
from uamp.models.program.traced import Traced, Untraceable, resized, selection


class NegativeDegree(Untraceable):
    pass


@dataclass(frozen=True, eq=False)
class Varying:
    """`value` times some powers of degrees. Along `axis`, a row exists only while its edges do."""

    value: Any
    """An array, or a `Traced`."""
    axis: int
    change: Int[np.ndarray, " rows"]
    powers: tuple[Power, ...] = ()

    @property
    def has_edges(self) -> bool:
        return bool((self.change != FIXED).any())

    @property
    def positions(self) -> Int[np.ndarray, "..."]:
        """Each entry's row."""
        return along(np.arange(len(self.change)), self.axis, self.value.shape)


@dataclass(frozen=True, eq=False)
class Count:
    """The number of rows that exist."""

    change: Int[np.ndarray, " rows"]


@dataclass(frozen=True, eq=False)
class WhereInfinite:
    of: Varying


@dataclass(frozen=True, eq=False)
class Adjacency:
    """A matrix of nodes by nodes, as a list of its entries."""

    entries: Varying
    ends: Int[np.ndarray, "2 entries"]
    """Their rows and their columns."""
    shape: tuple[int, ...]
    """Any further axes come first, and have the length 1."""


def degrees_of(nodes: np.ndarray, change: np.ndarray, weights: np.ndarray, changes: EdgeChanges) -> Power:
    if not (weights >= 0).all():
        raise NegativeDegree("negative weights count in its degrees")
    return Power.of(nodes, change, weights, (changes.graph.num_nodes, len(changes.pairs)))


def sums_at(source: Varying, receiver: np.ndarray, count: int) -> SymbolicMatrix:
    """A power of the sender's degree is applied before the messages leave, and the receiver's after."""
    nodes, matrix = np.arange(count), source.value.matrix
    after = [each for each in source.powers if np.array_equal(each.nodes, receiver)]
    before = [each for each in source.powers if not np.array_equal(each.nodes, receiver)]
    gather = None if matrix.operator is None else sparse.coo_array(matrix.operator)
    if (
        gather is not None
        and gather.shape[1] == count
        and all((p.nodes[gather.row] == gather.col).all() for p in before)
    ):
        matrix, messages = SymbolicMatrix(matrix.steps, matrix.base, count, matrix.width), matrix.operator
        before = [each._replace(nodes=nodes) for each in before]
    else:
        messages = selection(np.arange(matrix.rows), matrix.rows)
    hop = Hop.of(messages, receiver, source.change, nodes)
    return _scaled(_then(_scaled(matrix, before), hop), [each._replace(nodes=nodes) for each in after])


def _scaled(matrix: SymbolicMatrix, powers: list[Power] | tuple[Power, ...]) -> SymbolicMatrix:
    for power in powers:
        require(power.is_finite)
        last = matrix.value
        hop = last.operator if isinstance(last, Aggregate) else None
        if isinstance(hop, Hop) and not hop.exponent and np.array_equal(hop.node, power.nodes):
            # As one operation, a mean is bounded far better than as a sum and a division.
            (summands,) = matrix.steps[last]
            matrix = _then(SymbolicMatrix(matrix.steps, summands, 0, matrix.width), hop.normalised(power))
        else:
            matrix = _then(matrix, Hop.scaling(power))
    return matrix


def _then(matrix: SymbolicMatrix, hop: Hop) -> SymbolicMatrix:
    op: Operation = Aggregate(hop)
    matrix.steps[op] = (matrix.value,)
    return SymbolicMatrix(matrix.steps, op, len(hop.node), matrix.width)


def with_powers_applied(x: Any) -> Any:
    """Features with their powers as operations."""
    if not (isinstance(x, Varying) and x.powers):
        return x
    require(isinstance(x.value, Traced))
    return replace(x, value=x.value.with_matrix(_scaled(x.value.matrix, x.powers)), powers=())


def settled(x: Any) -> Any:
    """Without its tag, if its rows always exist and its factors are operations."""
    if not isinstance(x, Varying) or x.has_edges or (x.powers and not isinstance(x.value, Traced)):
        return x
    return with_powers_applied(x).value


def bare(operands: Any) -> Any:
    """As they are on the full graph, but for their powers."""
    return replaced(
        operands,
        lambda x: len(x.change) if isinstance(x, Count) else x.value if isinstance(x, Varying) else x,
    )


def along(rows: np.ndarray, axis: int, shape: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(rows.reshape(resized((1,) * len(shape), axis, len(rows))), shape)


def is_tagged(x: Any) -> bool:
    return isinstance(x, Varying | Count | WhereInfinite | Adjacency)


def has_powers(x: Any) -> bool:
    return isinstance(x, Varying) and bool(x.powers)


def same_rows(values: list[Any]) -> bool:
    return all(isinstance(each, Varying) and np.array_equal(each.change, values[0].change) for each in values)


def require(holds: Any) -> None:
    if not holds:
        raise Untraceable
