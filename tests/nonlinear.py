"""Random models with attention, normalisation, maxima and products, and the same functions in plain loops."""

import numpy as np
from scipy import special

from branching import Branching
from oracle import function
from uamp.models.architectures.imported import ExactModel
from uamp.models.form.groups import Groups
from uamp.models.form.operations import INPUT, Attention, Entrywise, Maximum, Normalise, Product, Sum

KINDS = "attention", "normalise", "maximum", "product"


class Nonlinear(Branching):
    """A block of each kind, in random order. Groups may be empty, overlap, and hold a row twice."""

    def __init__(self, seed, kinds=KINDS, noise="independent", activations=("relu", "tanh"), nodes=9):
        super().__init__(seed, noise, activations, 0, nodes)
        x = self._map(INPUT, 4) if seed % 2 else INPUT
        for kind in self.rng.permutation(kinds):
            x = self._activate(self._bias(getattr(self, f"_{kind}")(x)))
        self.output = self._residual(x, x, 3, activated=False)
        self.arguments = (
            ExactModel.of(self.steps, self.arguments[1], self.shapes[INPUT][1]),
            *self.arguments[1:],
        )

    def _groups(self, *inputs):
        starts = np.append(0, self.rng.integers(4, size=self.nodes).cumsum())
        rows = (self.shapes[x][0] for x in inputs)
        return [Groups.of(starts, self.rng.integers(count, size=starts[-1]), count) for count in rows]

    def _attention(self, x):
        values = self._bias(self._map(x, 6))
        scores = self._activate(self._hop(self._map(x, 2), rows=self.nodes + 5))
        return self._add(
            Attention(*self._groups(scores, values), 2), scores, values, rows=self.nodes, width=6
        )

    def _normalise(self, x):
        settings = [(0.1, 0, 0), (0, 0.2, 0), (0, 0, 0.8)][self.rng.integers(3)]
        return self._add(Normalise(*settings), self._bias(self._hop(self._map(x, 3))))

    def _maximum(self, x):
        return self._add(Sum(), x, self._add(Maximum(*self._groups(x)), x))

    def _product(self, x):
        return self._add(Product(), x, self._bias(self._hop(x)) if self.rng.integers(3) else x)

    def logits(self, x):
        """For features with any leading axes."""
        values = {INPUT: x}
        for op, inputs in self.steps.items():
            values[op] = self._value(op, *(values[each] for each in inputs))
        return values[self.output]

    def _value(self, op, x, *others):
        batch = x.shape[:-2]
        if op.is_linear:
            read = np.concatenate([each.reshape(*batch, -1) for each in (x, *others)], axis=-1)
            return (read @ self._matrix(op).T + self._constant(op)).reshape(*batch, *self.shapes[op])
        if isinstance(op, Entrywise):
            return function(op.activation.name, x)
        if isinstance(op, Product):
            return x * others[0]
        if isinstance(op, Normalise):
            return x / (np.sqrt((x**2).sum(axis=-1, keepdims=True) + op.epsilon) + op.offset).clip(
                min=op.floor
            )
        out = np.zeros((*batch, *self.shapes[op]))
        for group in np.flatnonzero(op.grouping[0].sizes):
            own = slice(*op.grouping[0].starts[group : group + 2])
            first, *second = (
                y[..., each.members[own], :] for y, each in zip((x, *others), op.grouping, strict=True)
            )
            if isinstance(op, Maximum):
                out[..., group, :] = first.max(axis=-2)
            else:
                weights = special.softmax(first, axis=-2).repeat(out.shape[-1] // op.heads, axis=-1)
                out[..., group, :] = (weights * second[0]).sum(axis=-2)
        return out
