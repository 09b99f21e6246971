"""What the attacker may do: the norm of its budget, and the entries that it can touch."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from uamp._util.arithmetic import ratio
from uamp._util.checks import finite_array, refuse_entries
from uamp.errors import UampError
from uamp.models.form.evaluation import mapped
from uamp.models.receptive.opaque_field import Field
from uamp.models.receptive.subgraphs import PerSpec, SpecVectors, SubgraphRows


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

    @classmethod
    def on(cls, field: Field, num_nodes: int, norm: float, mask: ArrayLike | None) -> Self:
        check_norm(norm)
        weight = field.noise.weight
        whole = _shaped(checked_mask(mask), num_nodes, field.noise.cov.shape[1])
        allowed = whole if len(whole) == 1 else whole[field.sources]
        features = np.asarray(whole.any(axis=0))
        same_features_everywhere = np.array_equal(whole, features & whole.any(axis=1, keepdims=True))
        if norm != 2 or weight is None or not same_features_everywhere or not features.any():
            return cls(float(norm), allowed, weight, None, max(whole.shape[1], field.most_channels))
        # Only the span of a narrowing first layer matters, so many features cost no more than its width.
        span, reduced = np.linalg.qr(weight[features])
        basis = np.zeros((len(weight), len(reduced)))
        basis[features] = span
        allowed = allowed.any(axis=1, keepdims=True).repeat(len(reduced), axis=1)
        return cls(float(norm), allowed, reduced, basis, field.most_channels)

    def only(self, sources: Int[np.ndarray, " rows"]) -> Self:
        return self if len(self.allowed) == 1 else replace(self, allowed=self.allowed[sources])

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


def check_norm(norm: object) -> None:
    if not isinstance(norm, Real) or norm not in (2, np.inf):
        raise UampError(f"norm must be 2 or numpy.inf, not {norm!r}")


def checked_mask(mask: ArrayLike | None) -> Bool[np.ndarray, "..."]:
    entries = finite_array(True if mask is None else mask, "mask")
    refuse_entries(entries, (entries != 0) & (entries != 1), "mask", "True or False everywhere")
    return entries == 1


def _shaped(mask: Bool[np.ndarray, "..."], nodes: int, features: int) -> Bool[np.ndarray, "#nodes features"]:
    if mask.shape == (nodes,) == (features,) and nodes > 1:
        raise UampError(
            f"a mask of length {nodes} could mean nodes or features here: "
            f"give it the shape ({nodes}, 1) for nodes or (1, {features}) for features"
        )
    if mask.shape not in [(), (nodes,), (features,), (nodes, 1), (1, features), (nodes, features)]:
        raise UampError(
            f"mask has shape {mask.shape}, but these features need ({nodes},) for nodes, "
            f"({features},) for features or ({nodes}, {features}) for entries"
        )
    rows = mask[:, None] if mask.shape == (nodes,) else np.atleast_2d(mask)
    return np.broadcast_to(rows, (len(rows), features))
