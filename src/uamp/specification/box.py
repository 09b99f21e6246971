"""An attacker with a half width for each entry."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from uamp._util.checks import finite_array, per_entry, refuse_entries
from uamp.models.inputs import GivenFeatures, Stack
from uamp.models.receptive.opaque_field import Field
from uamp.models.receptive.subgraphs import SpecVectors, SubgraphRows
from uamp.specification.threat_model import Room, ThreatModel


@dataclass(frozen=True, eq=False)
class Box(ThreatModel):
    """Only its room holds it back: at its `budget`, every entry can use all of its own."""

    room: Room

    @classmethod
    def within(cls, within: GivenFeatures, field: Field, stack: Stack) -> Self:
        """An input that `within` leaves out is fixed."""
        parts = {}
        for name, given in stack.named(within, "`within=`").items():
            what, own = "`within=`" + f" of {name!r}" * (len(stack.inputs) > 1), stack.inputs[name]
            widths, shape = finite_array(given, what), own.shape_on(stack.graph)
            refuse_entries(widths, widths < 0, what, "a half width of zero or more, as in 0.02 * abs(x)")
            parts[name] = np.broadcast_to(per_entry(widths, what, shape, own.kind, "feature"), shape)
        widths = stack.filled(parts, 0.0)[field.sources]
        widest = max(widths.shape[1], field.most_channels)
        return cls(np.inf, widths > 0, field.noise.weight, None, widest, Room(widths, widths))

    @property
    def budget(self) -> float:
        return float(self.room.up.max())

    def corner(self, gradient: SpecVectors, sources: SubgraphRows) -> SpecVectors:
        """The move that gains the most along a gradient for the moves."""
        return np.sign(gradient) * sources.gather(self.room.up)[:, None]
