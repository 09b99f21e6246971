"""One node's network, reduced to the units that can change their sign within eps."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Bool, Float

from uamp._util.arithmetic import ratio
from uamp._util.runtime import check_memory
from uamp.activations.leaky_relu import LeakyReLU
from uamp.activations.relu import ReLU
from uamp.certificates.linear.intermediate_bounds import IntermediateBounds
from uamp.certificates.quadratic.program import Program
from uamp.errors import UampError
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import Gradient, Magnitudes, Signal
from uamp.models.form.operations import Entrywise
from uamp.models.form.walk import backward, forward
from uamp.models.receptive.field import ReceptiveField
from uamp.models.receptive.subgraphs import PerUnit, SpecVectors, SubgraphRows
from uamp.specification.claim import Claim
from uamp.specification.threat_model import ThreatModel

SLIVER = 1e-6  # An unstable unit's interval is widened until so much of it lies on each side of 0.


def leak_of(op: Entrywise) -> float:
    """The a of `a z + (1 - a) relu(z)`."""
    if type(op.activation) is LeakyReLU:
        return op.activation.leak
    if type(op.activation) is not ReLU:
        raise UampError(f"quadratic takes ReLU and leaky ReLU, and not {op.activation}: use `method=linear`")
    return 0.0


@dataclass(frozen=True, eq=False)
class Layer:
    """The inputs of one activation."""

    centre: PerUnit
    low: PerUnit
    high: PerUnit
    unstable: Bool[np.ndarray, "rows width"]
    leak: float
    violation: PerUnit
    """How far `relu` lies above its chord or its stable line under noise: the mean over delta."""

    @classmethod
    def of(cls, hidden: IntermediateBounds, op: Entrywise, eps: float) -> Self:
        rows = np.arange(len(hidden.centres[op]))
        intervals = hidden.intervals(op, _one_target(rows), np.array([eps]))
        (low, high), relu = intervals.interval, replace(intervals, activation=ReLU())
        unstable, lines = (low < 0) & (high > 0), relu.relaxation(np.zeros_like(low))
        sliver = SLIVER * (high - low)
        low, high = np.where(unstable, [np.minimum(low, -sliver), np.maximum(high, sliver)], [low, high])
        chord = np.where(unstable, ratio(high, high - low), lines.upper_slope)
        violation = relu.violation(lines._replace(upper_slope=chord))[1, 0]
        return cls(intervals.centre, low, high, unstable, leak_of(op), violation)

    @property
    def slope(self) -> PerUnit:
        """Of the output in the input, beside the `relu` of an unstable unit."""
        return np.where(self.low >= 0, 1, self.leak)


@dataclass(frozen=True, eq=False)
class UnstableUnits:
    """Of a field with one output row."""

    field: ReceptiveField
    hidden: IntermediateBounds
    eps: float
    layers: dict[Entrywise, Layer]

    @classmethod
    def at(cls, field: ReceptiveField, hidden: IntermediateBounds, eps: float) -> Self:
        return cls(field, hidden, eps, {op: Layer.of(hidden, op, eps) for op in hidden.centres})

    def __len__(self) -> int:
        return sum(int(layer.unstable.sum()) for layer in self.layers.values())

    def programs(self, margins: Claim) -> list[Program]:
        """One for each other class. Lengths are in units of eps, and each unit's in those of its interval."""
        units, disturbance = len(self), self.hidden.disturbance
        values = (units + margins.outputs.shape[1]) * self.field.most_rows * disturbance.threat.widest
        check_memory(8 * (4 * values + 40 * units**2), "quadratic", "lower `max_units=`")
        direction, on_relus = self._coefficients(margins)
        centre = self._of_unstable(each.centre for each in self.layers.values())
        low = self._of_unstable(each.low for each in self.layers.values())
        high = self._of_unstable(each.high for each in self.layers.values())
        width, lead = high - low, (margins.values - margins.rounding)[0]
        scale = np.concatenate([width, lead])
        start = np.concatenate([centre, lead]) - on_relus @ centre.clip(min=0)
        if disturbance.mean is not None:
            start += np.einsum("rsw,rw->s", direction, disturbance.mean)
        attack, noise = self._grams(direction / scale[:, None])
        chord_excess, margin_excess = self._excess(margins)
        ends = np.array([high, -low]) / width
        on_relus, start = on_relus * width / scale[:, None], start / scale
        programs = []
        for other, excess in enumerate(margin_excess / lead):
            kept = np.append(np.arange(units), units + other)
            among = np.ix_(kept, kept)
            own = start[kept], on_relus[kept], attack[among], noise[among]
            programs.append(Program.of(*own, ends, chord_excess / width, excess))
        return programs

    def _coefficients(self, margins: Claim) -> tuple[SpecVectors, Float[np.ndarray, "specs units"]]:
        """Of each unstable unit's input and of each margin: on the input, and on the units' `relu`."""
        form = self.field.form
        parts = [
            self._pulled(form.up_to(*form.inputs_of[op]), _one_hot(layer.unstable))
            for op, layer in self.layers.items()
            if layer.unstable.any()
        ]
        directions, on_relus = zip(*parts, self._pulled(form, margins.specification), strict=True)
        return np.concatenate(directions, axis=1), np.concatenate(on_relus)

    def _pulled(
        self, form: Form, specification: SpecVectors
    ) -> tuple[SpecVectors, Float[np.ndarray, "specs units"]]:
        found = {
            op: np.zeros((each.unstable.sum(), specification.shape[1])) for op, each in self.layers.items()
        }

        def through(op: Entrywise, gradient: SpecVectors) -> SpecVectors:
            layer = self.layers[op]
            found[op] = (1 - layer.leak) * gradient.swapaxes(1, 2)[layer.unstable]
            return gradient * layer.slope[:, None]

        return backward(form, Gradient(through), specification), np.concatenate([*found.values()]).T

    def _grams(self, direction: SpecVectors) -> tuple[np.ndarray, np.ndarray]:
        """Of the directions as the attacker moves along them, and as the noise does."""
        disturbance, sources = self.hidden.disturbance, _one_target(np.arange(len(direction)))
        assert isinstance(disturbance.threat, ThreatModel)
        moves = _flat(self.eps * disturbance.threat.pull(direction, sources))
        attack = moves @ moves.T
        if not disturbance.is_random:
            return attack, np.zeros_like(attack)
        return attack, _flat(direction) @ _flat(disturbance.times_cov(direction, sources)).T

    def _excess(self, margins: Claim) -> tuple[Float[np.ndarray, " units"], Float[np.ndarray, " others"]]:
        """What noise adds to each chord and each margin, where it takes units out of their intervals."""
        chords = {}

        def through(op: Entrywise, deviation: Signal) -> Signal:
            layer = self.layers[op]
            chords[op] = layer.violation + deviation
            stable = np.abs(layer.slope) * deviation + abs(1 - layer.leak) * layer.violation
            return np.where(layer.unstable, op.activation.lipschitz * deviation, stable)

        (logits,) = forward(self.field.form, Magnitudes(through), np.zeros_like(self.field.inputs))
        return self._of_unstable(chords.values()), np.abs(margins.specification[0]) @ logits

    def _of_unstable(self, values: Iterable[PerUnit]) -> Float[np.ndarray, " units"]:
        pairs = zip(values, self.layers.values(), strict=True)
        return np.concatenate([value[layer.unstable] for value, layer in pairs])


def _one_target(rows: np.ndarray) -> SubgraphRows:
    return SubgraphRows(rows, np.array([0, len(rows)]))


def _one_hot(chosen: Bool[np.ndarray, "rows width"]) -> SpecVectors:
    rows, channels = np.nonzero(chosen)
    specification = np.zeros((len(chosen), len(rows), chosen.shape[1]))
    specification[rows, np.arange(len(rows)), channels] = 1
    return specification


def _flat(vectors: SpecVectors) -> Float[np.ndarray, "specs entries"]:
    return vectors.swapaxes(0, 1).reshape(vectors.shape[1], -1)
