"""An attacker with a budget in the L2 or the L-infinity norm."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeVar

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from uamp._util.arithmetic import ratio
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import mapped
from uamp.models.form.operations import INPUT, Aggregate, LinearMap, Operation
from uamp.models.receptive.field import ReceptiveField
from uamp.models.receptive.opaque_field import Field
from uamp.models.receptive.subgraphs import PerSpec, PerTarget, SpecVectors, SubgraphRows

AnyThreat = TypeVar("AnyThreat")


class Room(NamedTuple):
    """How far each entry can move down and up, from wherever the noise has put it."""

    down: Float[np.ndarray, "#sources features"]
    up: Float[np.ndarray, "#sources features"]

    def only(self, rows: Int[np.ndarray, " rows"]) -> "Room":
        return self if len(self.up) == 1 else Room(self.down[rows], self.up[rows])


@dataclass(frozen=True, eq=False)
class ThreatModel:
    """A move is a perturbation in coordinates that may be fewer than the features.

    The move y changes the features by `y @ basis.T`, which has the same norm as y. It changes the field's
    inputs by `y @ weight`. None stands for the identity.
    """

    norm: float
    allowed: Bool[np.ndarray, "#sources coordinates"]
    weight: Float[np.ndarray, "coordinates width"] | None
    basis: Float[np.ndarray, "features coordinates"] | None
    widest: int
    """The most channels that a move or a layer has."""
    room: Room | None = None
    on_all_features: bool = False

    @classmethod
    def on(
        cls, field: Field, whole: Bool[np.ndarray, "#nodes features"], norm: float, room: Room | None
    ) -> Self:
        """`whole` is the mask on all nodes."""
        weight = field.noise.weight
        allowed = whole if len(whole) == 1 else whole[field.sources]
        features = np.asarray(whole.any(axis=0))
        same_features_everywhere = np.array_equal(whole, features & whole.any(axis=1, keepdims=True))
        if norm != 2 or room or weight is None or not same_features_everywhere or not features.any():
            return cls(float(norm), allowed, weight, None, max(whole.shape[1], field.most_channels), room)
        # Only the span of a narrowing first layer matters, so many features cost no more than its width.
        span, reduced = np.linalg.qr(weight[features])
        basis = np.zeros((len(weight), len(reduced)))
        basis[features] = span
        allowed = allowed.any(axis=1, keepdims=True).repeat(len(reduced), axis=1)
        return cls(float(norm), allowed, reduced, basis, field.most_channels, None, bool(features.all()))

    def only(self, sources: Int[np.ndarray, " rows"]) -> Self:
        allowed = self.allowed if len(self.allowed) == 1 else self.allowed[sources]
        return replace(self, allowed=allowed, room=self.room and self.room.only(sources))

    @property
    def is_proportional(self) -> bool:
        """What the attacker can do grows in proportion to its budget."""
        return self.room is None

    def support(
        self, direction: SpecVectors, eps: PerTarget, sources: SubgraphRows
    ) -> tuple[PerSpec, PerSpec]:
        """An offset and a slope: no move of size r lowers `direction . inputs` by over offset + slope r.

        They are chosen to be tight near eps. Any entries may count with their whole room instead of the norm.
        """
        gradient = self.pull(direction, sources)
        if self.room is None:
            slope = self.dual_norm(gradient, sources)
            return np.zeros_like(slope), slope
        room = np.where(gradient > 0, *(sources.gather(side)[:, None] for side in self.room))
        gradient, size = gradient * (room > 0), np.minimum(eps, 1e100)[:, None] * np.ones(direction.shape[1])
        full = np.abs(self.steepest(gradient, size, sources)) >= room
        offset = sources.dot(np.abs(gradient), np.where(full, room, 0))
        slope, whole_slope = (self.dual_norm(each, sources) for each in (gradient * ~full, gradient))
        better = offset + size * slope < size * whole_slope
        return offset * better, np.where(better, slope, whole_slope)

    def worst_change(self, direction: SpecVectors, eps: PerTarget, sources: SubgraphRows) -> SpecVectors:
        """The change of the inputs, of size eps, that lowers `direction . inputs` most."""
        return self.push(
            self.clip(-self.steepest(self.pull(direction, sources), eps[:, None], sources), sources)
        )

    def clip(self, move: SpecVectors, sources: SubgraphRows) -> SpecVectors:
        """Into the limits."""
        if self.room is None:
            return move
        return move.clip(-sources.gather(self.room.down)[:, None], sources.gather(self.room.up)[:, None])

    def unblocked(self, gradient: SpecVectors, move: SpecVectors, sources: SubgraphRows) -> SpecVectors:
        """Without the entries that a descent would push past a limit which they have reached."""
        if self.room is None:
            return gradient
        down, up = (sources.gather(side)[:, None] for side in self.room)
        return gradient * np.where(gradient > 0, move > -down, move < up)

    @property
    def coordinates(self) -> int:
        return self.allowed.shape[1]

    def pull(self, gradient: SpecVectors, sources: SubgraphRows) -> SpecVectors:
        """From a gradient for the field's inputs to one for the moves."""
        return self.restrict(gradient if self.weight is None else mapped(gradient, self.weight.T), sources)

    def push(self, move: SpecVectors) -> SpecVectors:
        """The change to the field's inputs."""
        return move if self.weight is None else mapped(move, self.weight)

    def change(self, move: Float[np.ndarray, "rows coordinates"]) -> Float[np.ndarray, "rows features"]:
        """The change to the features."""
        return move if self.basis is None else move @ self.basis.T

    def restrict(self, move: SpecVectors, sources: SubgraphRows) -> SpecVectors:
        allowed = sources.gather(self.allowed)
        return move if allowed.all() else move * allowed[:, None]

    def size(self, move: SpecVectors, sources: SubgraphRows) -> PerSpec:
        if self.norm == 2:
            return np.sqrt(sources.dot(move, move))
        return np.maximum.reduceat(np.abs(move), sources.starts[:-1]).max(axis=2)

    def dual_norm(self, gradient: SpecVectors, sources: SubgraphRows) -> PerSpec:
        """The most that a move of size 1 can add along `gradient`."""
        if self.norm == 2:
            return self.size(gradient, sources)
        return sources.dot(gradient, np.sign(gradient))

    def steepest(self, gradient: SpecVectors, size: PerSpec, sources: SubgraphRows) -> SpecVectors:
        """The move of that size which gains the most."""
        if self.norm == 2:
            return sources.scale(gradient, ratio(size, self.size(gradient, sources)))
        return sources.scale(np.sign(gradient), size)

    def project(self, move: SpecVectors, size: PerSpec, sources: SubgraphRows) -> SpecVectors:
        """The nearest move of at most that size."""
        if self.norm == 2:
            return sources.scale(move, ratio(size, self.size(move, sources)).clip(max=1))
        limit = sources.spread(size)[..., None]
        return move.clip(-limit, limit)


def rotated(
    field: ReceptiveField, threat: AnyThreat, features: Shaped[np.ndarray, "nodes features"]
) -> tuple[ReceptiveField, AnyThreat]:
    """The same problem in an L2 attacker's own coordinates.

    The first weight is `basis @ weight`, and its second factor moves behind the hops.
    A node's subgraph has several times more rows before a hop than after it.
    """
    first = field.form.readers_of(INPUT)
    if not isinstance(threat, ThreatModel) or threat.basis is None or threat.weight is None:
        return field, threat
    if (
        not threat.on_all_features
        or field.noise.mean is not None
        or not all(isinstance(op, Aggregate) for op in first)
    ):
        return field, threat
    weights: dict[Operation, Operation] = {op: LinearMap(threat.weight) for op in first}
    steps: dict[Operation, tuple[Operation, ...]] = {}
    for op, inputs in field.form.inputs_of.items():
        steps[op] = tuple(weights.get(value, value) for value in inputs)
        if op in weights:
            steps[weights[op]] = (op,)
    inputs, noise = features[field.sources] @ threat.basis, replace(field.noise, weight=threat.basis)
    return replace(field, form=Form(steps), inputs=inputs, noise=noise), replace(threat, weight=None)
