"""A network of ReLUs, cut down to the units that can cross their kinks in a box, in which it stays exact.

One forward pass of zonotopes (DeepZ; Singh et al., 2018) finds them. See docs/methods/ranges.md.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from uamp._kernels.sparse import Rows
from uamp._util.arithmetic import ratio
from uamp._util.checks import check_no_overflow
from uamp.certificates.linear.relaxation import relu_leak
from uamp.errors import TooLarge
from uamp.models.form.evaluation import Recording
from uamp.models.form.operations import Aggregate, Concatenate, Entrywise, LinearMap, Scale, Sum
from uamp.models.form.walk import Rules, forward
from uamp.models.receptive.field import ReceptiveField
from uamp.models.receptive.subgraphs import PerUnit
from uamp.specification.box import Box

MOST_VALUES = 2**24  # In one zonotope. It is not the memory budget, on which no result may depend.
MOST_FEATURES = 64  # With more, a symbol for each entry costs more than a backward pass for each unit.


class Kinks(NamedTuple):
    """The symbols are first the entries' moves, in half widths, and then one for each unit.

    Unit k has the input `z = centre[k] + matrix[k] @ symbols`, which reads only earlier symbols. Its own
    is `relu(z) - slope[k] * z - rest[k]`, so all are zero at the features.
    """

    matrix: Rows
    """After the units' rows, those for the changes of the outputs. Each row's columns are sorted."""
    entries: int
    centre: Float[np.ndarray, " units"]
    slope: Float[np.ndarray, " units"]
    rest: Float[np.ndarray, " units"]
    low: Float[np.ndarray, " units"]
    high: Float[np.ndarray, " units"]


def may_have_few_kinks(field: ReceptiveField, box: Box) -> bool:
    """It asks nothing that depends on the field's nodes."""
    form = field.form
    bends_at_0 = all(relu_leak(op.activation) is not None for op in form.activations)
    return bends_at_0 and not (form.beyond_activations or field.is_noisy or box.coordinates > MOST_FEATURES)


def kinks_of(field: ReceptiveField, box: Box) -> Kinks:
    """Its entries are those of `np.nonzero(box.allowed)`. It raises `TooLarge` past `MOST_VALUES`."""
    rows, features = np.nonzero(box.allowed)
    _check_size(len(rows), box.widest)
    moves = box.room.up[rows, features, None] * np.eye(box.coordinates)[features]
    forward(field.form, recording := Recording(), field.inputs)
    rules = _Propagation(recording.pre_activations, np.outer([-1.0, 1.0], np.ones(len(rows))))
    outputs = forward(field.form, rules, _Zonotope(rows, np.arange(len(rows)), box.push(moves)))
    rules.note(outputs, np.ones((len(field.nodes), outputs.values.shape[1]), bool))
    for each in rules.matrices:
        each.resize(each.shape[0], rules.ends.shape[1])
    return Kinks(
        Rows.of(sparse.vstack(rules.matrices, "csr").sorted_indices()),
        len(rows),
        *np.ascontiguousarray(rules.units),
    )


class _Zonotope(NamedTuple):
    """A value's change, as a linear function of the symbols. Each symbol reaches only a few rows."""

    rows: Int[np.ndarray, " pairs"]
    symbols: Int[np.ndarray, " pairs"]
    values: Float[np.ndarray, "pairs channels"]


@dataclass
class _Propagation(Rules):
    analysis = "zonotopes"
    centres: dict[Entrywise, PerUnit]
    ends: Float[np.ndarray, "low+high symbols"]
    matrices: list[sparse.csr_array] = field(default_factory=list)
    units: Float[np.ndarray, "fields units"] = field(default_factory=lambda: np.zeros((5, 0)))

    bias = Rules.unchanged

    def aggregate(self, op: Aggregate, x: _Zonotope) -> _Zonotope:
        hop = op.operator.tocsc()
        _check_size(np.diff(hop.indptr)[x.rows].sum(), x.values.shape[1])
        hop = hop[:, x.rows].tocoo()
        rows, symbols, places = _distinct(hop.row, x.symbols[hop.col])
        return _Zonotope(
            rows,
            symbols,
            sparse.csr_array((hop.data, (places, hop.col)), (len(rows), len(x.rows))) @ x.values,
        )

    def linear_map(self, op: LinearMap, x: _Zonotope) -> _Zonotope:
        _check_size(len(x.rows), op.width)
        return x._replace(values=x.values @ op.weight)

    def scale(self, op: Scale, x: _Zonotope) -> _Zonotope:
        return x._replace(values=x.values * op.factor[x.rows])

    def sum(self, op: Sum, *terms: _Zonotope) -> _Zonotope:
        return _joined(terms, [slice(None)] * len(terms), terms[0].values.shape[1])

    def concatenate(self, op: Concatenate, *parts: _Zonotope) -> _Zonotope:
        return _joined(parts, op.channels, op.width)

    def entrywise(self, op: Entrywise, x: _Zonotope) -> _Zonotope:
        centre, leak, (least, most) = (
            self.centres[op],
            relu_leak(op.activation) or 0.0,
            self.ends[:, x.symbols],
        )

        def total(weights: np.ndarray, values: np.ndarray) -> PerUnit:
            return (
                sparse.csc_array((weights, x.rows, np.arange(len(x.rows) + 1)), (len(centre), len(x.rows)))
                @ values
            )

        middle, radius = (
            centre + total((least + most) / 2, x.values),
            total((most - least) / 2, np.abs(x.values)),
        )
        check_no_overflow("the bounds", radius)
        low, high = middle - radius, middle + radius
        crosses = (low < 0) & (high > 0)
        slope, (rows, channels) = np.where(crosses, ratio(high, high - low), low >= 0), np.nonzero(crosses)
        rest, symbols = centre.clip(min=0) - slope * centre, self.ends.shape[1] + np.arange(len(rows))
        self.note(x, crosses)
        self.units = np.hstack([self.units, np.array([centre, slope, rest, low, high])[:, crosses]])
        self.ends = np.hstack([self.ends, np.array([-rest, -slope * low - rest])[:, crosses]])
        _check_size(len(x.rows) + len(rows), centre.shape[1])
        own = (1 - leak) * (channels[:, None] == np.arange(centre.shape[1]))
        passed = x.values * (leak + (1 - leak) * slope)[x.rows]
        return _Zonotope(np.r_[x.rows, rows], np.r_[x.symbols, symbols], np.vstack([passed, own]))

    def note(self, x: _Zonotope, chosen: Bool[np.ndarray, "rows channels"]) -> None:
        """Keep the coefficients of these entries of the value."""
        pairs, channels = np.nonzero(chosen[x.rows] & (x.values != 0))
        places = chosen.cumsum().reshape(chosen.shape)[x.rows[pairs], channels] - 1
        shape = chosen.sum(), self.ends.shape[1]
        self.matrices.append(sparse.csr_array((x.values[pairs, channels], (places, x.symbols[pairs])), shape))


def _joined(parts: Sequence[_Zonotope], channels: Sequence[slice], width: int) -> _Zonotope:
    rows, symbols, places = _distinct(*(np.concatenate([x[k] for x in parts]) for k in (0, 1)))
    _check_size(len(rows), width)
    values, ends = np.zeros((len(rows), width)), np.cumsum([len(x.rows) for x in parts])
    for x, own, columns in zip(parts, np.split(places, ends[:-1]), channels, strict=True):
        values[own, columns] += x.values
    return _Zonotope(rows, symbols, values)


def _distinct(rows: np.ndarray, symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct pairs, and the place of each given one among them."""
    keys, places = np.unique(symbols.astype(np.int64) << 32 | rows, return_inverse=True)
    return keys & (2**32 - 1), keys >> 32, places


def _check_size(pairs: int, channels: int) -> None:
    if pairs * channels > MOST_VALUES:
        raise TooLarge("too many units can cross their kinks")
