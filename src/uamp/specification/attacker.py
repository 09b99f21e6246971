"""The attacker, as the user describes it to the proofs, the attack and the report."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Bool, Shaped
from numpy.typing import ArrayLike

from uamp._util.checks import finite_array, per_entry, refuse_entries
from uamp.errors import UampError
from uamp.models.inputs import Stack
from uamp.models.receptive.opaque_field import Field
from uamp.specification.sparse_threat import SparseThreat, Threat
from uamp.specification.threat_model import Room, ThreatModel

Mask = ArrayLike | Mapping[str, ArrayLike]
Limits = tuple[ArrayLike, ArrayLike] | Mapping[str, tuple[ArrayLike, ArrayLike]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Attacker:
    """It changes the entries that `mask` allows, within `limits`. `Linear` describes the three."""

    norm: float = 2
    mask: Mask | None = None
    limits: Limits | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.norm, Real) or self.norm not in (0, 1, 2, np.inf):
            raise UampError(f"norm must be 0, 1, 2 or numpy.inf, not {self.norm!r}")
        for mask in _each(self.mask):
            _checked_mask(mask)
        for limits in _each(self.limits):
            self._ends(limits)

    def allowed(self, stack: Stack) -> Bool[np.ndarray, "#rows channels"]:
        """The entries that it can touch. The padding of narrow inputs has none."""
        masks = self._masks(stack)
        return masks.popitem()[1] if len(stack.inputs) == len(masks) == 1 else stack.filled(masks, False)

    def threat_on(
        self,
        field: Field,
        stack: Stack,
        features: Shaped[np.ndarray, "rows channels"],
        log_probability: float = 0.0,
    ) -> Threat:
        """The limits hold the attacker back unless some entry's noise is extreme, with that probability."""
        allowed, room, span = self.allowed(stack), None, np.inf
        if self.limits is not None:
            values = features[field.sources].astype(float)
            low, high, span = self._range(stack, field.sources, values)
            entries = sum(part.size for part in stack.split(features).values())
            least, greatest = field.noise.extremes(log_probability - np.log(entries))
            room = Room(values + greatest - low, high - values - least)
        if self.norm in (0, 1):
            return SparseThreat.on(field, allowed, self.norm, room, span)
        return ThreatModel.on(field, allowed, self.norm, room)

    def _masks(self, stack: Stack) -> dict[str, Bool[np.ndarray, "#rows width"]]:
        given = dict.fromkeys(stack.inputs) if self.mask is None else stack.named(self.mask, "the mask")
        return {name: _shaped_mask(_checked_mask(mask), stack, name) for name, mask in given.items()}

    def _range(self, stack: Stack, sources: np.ndarray, values: np.ndarray) -> tuple[Any, Any, float]:
        """Each entry's ends, and the widest span. An input that cannot be touched needs no limits."""
        limits = self.limits if isinstance(self.limits, Mapping) else dict.fromkeys(stack.inputs, self.limits)
        given, ends, span = stack.named(limits, "the limits"), np.array([values, values]), 0.0
        for name in [name for name, mask in self._masks(stack).items() if mask.any()]:
            (rows, channels), of = stack.places[name], f" of {name!r}" * (len(stack.inputs) > 1)
            low, high = self._ends(given.get(name), of)
            if {low.shape, high.shape} - {(), (channels.stop,)}:
                raise UampError(
                    f"each of the limits{of} must be one number, or {channels.stop} with one for each feature"
                )
            own = (rows.start <= sources) & (sources < rows.stop), channels
            if (outside := (values[own] < low) | (values[own] > high)).any():
                column = outside.any(axis=0).argmax()
                value = values[own][outside[:, column], column][0]
                raise UampError(
                    f"the features{of} must lie within the limits, but column {column} has {value:g}"
                )
            ends[0][own], ends[1][own], span = low, high, max(span, np.max(high - low))
        return ends[0], ends[1], float(span)

    def _ends(self, limits: Any, of: str = "") -> tuple[np.ndarray, np.ndarray]:
        try:
            low, high = (np.asarray(end, float) for end in ((-np.inf, np.inf) if limits is None else limits))
            ordered = (low <= high).all() and (low < np.inf).all() and (high > -np.inf).all()
        except (TypeError, ValueError):
            ordered = np.False_
        if not ordered:
            raise UampError(f"limits must be a pair (low, high) with low <= high, not {limits!r:.60}")
        if self.norm == 0 and np.isinf(high - low).any():
            raise UampError(
                f"`norm=0` needs finite `limits=`{of}, such as 0 and 1: one entry could otherwise do anything"
            )
        return low, high


def _each(given: Any) -> list[Any]:
    return [*given.values()] if isinstance(given, Mapping) else [given]


def _checked_mask(mask: ArrayLike | None) -> Bool[np.ndarray, "..."]:
    entries = finite_array(True if mask is None else mask, "mask")
    refuse_entries(entries, (entries != 0) & (entries != 1), "mask", "True or False everywhere")
    return entries == 1


def _shaped_mask(mask: Bool[np.ndarray, "..."], stack: Stack, name: str) -> Bool[np.ndarray, "#rows width"]:
    own, what = stack.inputs[name], "mask" + f"[{name!r}]" * (len(stack.inputs) > 1)
    return per_entry(mask, what, own.shape_on(stack.graph), own.kind, "feature")
