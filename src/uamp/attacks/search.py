"""What every search shares: which rows it moves, which conditions it tries to break, and by how much."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from uamp._util.arithmetic import ratio
from uamp._util.runtime import check_memory
from uamp.attacks.targets import ExactTargets, Logits, TargetNetwork, targets_of
from uamp.models.receptive.chunking import chunk_bytes, consecutive_groups
from uamp.models.receptive.field import Targets
from uamp.models.receptive.opaque_field import Field, OpaqueField
from uamp.models.receptive.subgraphs import PerSpec, PerTarget, SpecVectors
from uamp.specification.claim import Claim, Conditions
from uamp.specification.sparse_threat import Threat

LEAK = 0.1
MOST_PURSUED, LEAST_PURSUED = 6, 2  # Conditions.
COMPARED = 5  # So many times more, with the smallest margins, are compared by their distances.
PURSUED_VALUES = 2**24  # In one array. A target with more pursues fewer conditions.
MANY_ROWS, LEAST_ROWS = 8192, 2048
FROZEN_SHARE = 1e-3  # Of the squared gradient. To first order, an L2 radius grows by half of it.
BYTES_A_VALUE = 48  # So many arrays of float64 are alive at once.


class Move(NamedTuple):
    rows: Int[np.ndarray, " touched"]
    values: Float[np.ndarray, "touched coordinates"]


NO_MOVE = Move(np.zeros(0, int), np.zeros((0, 1)))


class Found(NamedTuple):
    size: PerTarget
    """Infinite where no move breaks the claim."""
    outputs: Float[np.ndarray, "targets outputs"]
    moves: list[Move]


@dataclass(frozen=True, eq=False)
class Aim:
    """Some targets, and for each the conditions to break. Each condition has a move of its own."""

    network: TargetNetwork
    inputs: Float[np.ndarray, "rows 1 width"]
    claim: Claim
    conditions: Conditions

    @cached_property
    def specification(self) -> Logits:
        return self.claim.rows(self.conditions)

    @cached_property
    def _offsets(self) -> PerSpec:
        at_zero = self.claim.at(np.zeros_like(self.claim.outputs[:, None]))[:, 0]
        return np.take_along_axis(at_zero, self.conditions, axis=1)

    def margins(self, logits: Logits) -> PerSpec:
        return (logits * self.specification).sum(axis=2) + self._offsets

    def only(self, places: Conditions) -> Self:
        return replace(self, conditions=np.take_along_axis(self.conditions, places, axis=1))


@dataclass(frozen=True, eq=False)
class Search(ABC):
    field: Field
    features: Shaped[np.ndarray, "rows features"]
    threat: Threat
    claim: Claim
    epsilon: float
    """The relative rounding error of the arithmetic that the user runs the model in."""
    seed: int

    @abstractmethod
    def flip(self, targets: Targets) -> Found: ...

    def chunks(self) -> list[Targets]:
        """A target that pursues fewer conditions is always alone, so no result depends on the chunks."""
        field = self.field
        if isinstance(field, OpaqueField):
            return list(np.arange(len(field.nodes))[:, None])
        rows = field.path_counts.clip(max=field.most_rows * (1 + len(field.form.nonlinear)))
        specs = 1 + min(self.claim.values.shape[1], MOST_PURSUED)
        limit = min(chunk_bytes() / BYTES_A_VALUE, PURSUED_VALUES)
        return consecutive_groups(rows * specs * self.threat.widest, limit)

    def aim(self, targets: Targets) -> Aim:
        network, claim = targets_of(self.field, targets), self.claim[targets]
        inputs = self.field.inputs[network.sources.rows, None]
        count = MOST_PURSUED
        if isinstance(network, ExactTargets):
            self._check_fits(network, 1)
            if self.threat.norm < np.inf and network.sources.sizes.max() > MANY_ROWS and network.can_freeze:
                moved = self._rows_that_matter(Aim(network, inputs, claim, _smallest(claim.values, count)))
                network, inputs = network.with_only(moved, inputs[:, 0]), inputs[moved]
            values = network.sizes.max() * self.threat.widest
            count = int(np.clip(PURSUED_VALUES // values, LEAST_PURSUED, MOST_PURSUED))
            self._check_fits(network, min(count, claim.values.shape[1]))
        aim = Aim(network, inputs, claim, _smallest(claim.values, COMPARED * count))
        if (compared := aim.conditions.shape[1]) <= count:
            return aim
        groups = np.split(np.arange(compared)[None], range(count, compared, count), axis=1)
        return aim.only(_smallest(np.hstack([self.distances(aim.only(some)) for some in groups]), count))

    def distances(self, aim: Aim) -> PerSpec:
        """To each condition's boundary, if the network were linear."""
        logits, gradient = aim.network.with_gradient(aim.inputs, aim.specification, LEAK)
        _, steepest = self.threat.support(gradient, np.zeros(len(logits)), aim.network.sources)
        return ratio(aim.margins(logits), steepest, otherwise=np.inf)

    def lead(self, aim: Aim, point: SpecVectors) -> PerSpec:
        """How far below zero the smallest margin must be, for rounding not to undo it, to first order.

        Each value is taken to be off by its last place, in the worst direction, and for the two sides of the
        condition apart. Real errors mostly cancel, which leaves room for those of long sums.
        """
        network, logits = aim.network, aim.network.logits(point)
        row = aim.claim.rows(aim.claim.at(logits).argmin(axis=2))
        sizes = np.abs(point) + self._terms[network.sources.rows, None]
        total = np.abs(logits * row).sum(axis=2) + aim.claim.coarseness
        for side in (row, -row):
            total += network.sensitivity(point, sizes, side.clip(min=0))
        return aim.claim.rounding + self.epsilon * total

    @cached_property
    def _terms(self) -> Float[np.ndarray, "sources width"]:
        """Large features may cancel in the first product, but their rounding errors do not."""
        sizes, weight = np.abs(self.features[self.field.sources], dtype=float), self.field.noise.weight
        return sizes if weight is None else sizes @ np.abs(weight)

    def _rows_that_matter(self, aim: Aim) -> Bool[np.ndarray, " rows"]:
        """Most rows of a large receptive field lie behind a hub, and have next to no say."""
        sources, together = aim.network.sources, aim.specification.sum(axis=1, keepdims=True)
        _, gradient = aim.network.with_gradient(aim.inputs, together, LEAK)
        squares = np.einsum("isc,isc->i", gradient, gradient) * sources.gather(self.threat.allowed).any(
            axis=1
        )
        moved = np.ones(len(squares), bool)
        for target in np.flatnonzero(sources.sizes > MANY_ROWS):
            start, end = sources.starts[target : target + 2]
            order = start + squares[start:end].argsort(kind="stable")
            sums = squares[order].cumsum()
            moved[order[: min(np.sum(sums < FROZEN_SHARE * sums[-1]), len(order) - LEAST_ROWS)]] = False
        return moved

    def _check_fits(self, network: ExactTargets, specs: int) -> None:
        rows = network.sizes.sum(axis=0).max() + 4 * network.sizes.max()  # Those kept, and those at work.
        work, remedy = "one node's receptive field", "leave out the hubs with `nodes=`"
        check_memory(8 * rows * specs * self.threat.widest, work, remedy)


def _smallest(values: PerSpec, count: int) -> Conditions:
    """Their places, in the order that they have."""
    return np.sort(values.argsort(axis=1, kind="stable")[:, :count], axis=1)
