"""Random models with branches, and their moments from dense matrices of all values at once."""

from collections import defaultdict

import numpy as np
from scipy import sparse

from oracle import ACTIVATIONS, derivatives, expectations, function, random_case
from uamp.activations import activation_of
from uamp.models.architectures.imported import ExactModel
from uamp.models.form.operations import INPUT, Aggregate, Bias, Concatenate, Entrywise, LinearMap, Scale, Sum


class Branching:
    """Residuals, concatenations, messages on edges and parallel activations, wired at random."""

    def __init__(self, seed, noise="independent", activations=ACTIVATIONS, blocks=4, nodes=9):
        self.case, self.rng = random_case(seed, noise=noise, nodes=nodes), np.random.default_rng(seed)
        self.nodes, self.activations = nodes, activations
        self.steps, self.shapes = {}, {INPUT: self.case.features.shape}
        values = [INPUT]
        for kind in self.rng.permutation([self._residual, self._joined, self._on_edges, self._parallel])[
            :blocks
        ]:
            values.append(kind(values[-1], values[self.rng.integers(len(values))]))
        self.output = self._residual(values[-1], values[self.rng.integers(len(values))], 3, activated=False)
        _, graph, features, given = self.case.arguments
        self.arguments = ExactModel.of(self.steps, graph, features.shape[1]), graph, features, given

    def _add(self, op, *inputs, rows=None, width=None):
        self.steps[op] = inputs
        self.shapes[op] = rows or self.shapes[inputs[0]][0], width or self.shapes[inputs[0]][1]
        return op

    def _hop(self, x, rows=None):
        shape = rows or self.nodes, self.shapes[x][0]
        dense = self.rng.normal(0.4, 0.4, shape) * (self.rng.random(shape) < 2 / shape[1])
        return self._add(Aggregate(sparse.csr_array(dense)), x, rows=shape[0])

    def _map(self, x, width=None):
        inputs, width = self.shapes[x][1], width or int(self.rng.integers(1, 5))
        return self._add(LinearMap(self.rng.normal(size=(inputs, width)) / np.sqrt(inputs)), x, width=width)

    def _bias(self, x):
        return self._add(Bias(self.rng.normal(size=self.shapes[x][self.rng.integers(2) :]) / 5), x)

    def _scale(self, x):
        return self._add(Scale(self.rng.uniform(-1.5, 1.5, self.shapes[x])), x)

    def _activate(self, x):
        return self._add(Entrywise(activation_of(self.rng.choice(self.activations))), x)

    def _residual(self, x, earlier, width=None, activated=True):
        gathered = self._bias(self._map(self._hop(x), width))
        total = self._add(Sum(), gathered, self._map(earlier, self.shapes[gathered][1]))
        return self._activate(total) if activated else total

    def _joined(self, x, earlier):
        parts = self._activate(self._hop(self._hop(self._scale(self._map(x))))), earlier
        widths = tuple(self.shapes[part][1] for part in parts)
        return self._add(Concatenate(widths), *parts, width=sum(widths))

    def _on_edges(self, x, earlier):
        messages = self._activate(self._bias(self._hop(x, rows=self.nodes + 4)))
        return self._add(Sum(), self._hop(self._scale(messages)), x, x)

    def _parallel(self, x, earlier):
        return self._add(Sum(), self._activate(x), self._activate(self._bias(x)))

    def logits(self, x):
        values = {INPUT: x.reshape(*x.shape[:-2], -1)}
        for op, inputs in self.steps.items():
            read = np.concatenate([values[each] for each in inputs], axis=-1)
            if isinstance(op, Entrywise):
                values[op] = function(op.activation.name, read)
            else:
                values[op] = read @ self._matrix(op).T + self._constant(op)
        return values[self.output].reshape(*x.shape[:-1], -1)

    def _constant(self, op):
        return np.broadcast_to(op.constant, self.shapes[op]).ravel() if isinstance(op, Bias) else 0

    def _matrix(self, op):
        """From the inputs, raveled and one after the other, to the raveled result."""
        rows, width = self.shapes[op]
        if isinstance(op, Aggregate):
            return np.kron(op.operator.toarray(), np.eye(width))
        if isinstance(op, LinearMap):
            return np.kron(np.eye(rows), op.weight.T)
        if isinstance(op, Scale):
            return np.diag(op.factor.ravel())
        if isinstance(op, Concatenate):
            places = np.split(np.eye(width), np.cumsum(op.widths)[:-1], axis=1)
            return np.hstack([np.kron(np.eye(rows), place) for place in places])
        return np.hstack([np.eye(rows * width)] * len(self.steps[op]))

    def moments(self, method):
        """Each value is appended to one long vector. Activations of one depth are appended together."""
        depth, stages = {INPUT: 0}, defaultdict(list)
        for number, (op, inputs) in enumerate(self.steps.items()):
            depth[op] = max(depth[each] for each in inputs) + isinstance(op, Entrywise)
            stages[depth[op], -1 if isinstance(op, Entrywise) else number].append(op)
        mean, cov = self.case.features.ravel(), self.case.input_cov
        places, shift = {INPUT: np.arange(len(mean))}, np.zeros(len(mean))
        for _, ops in sorted(stages.items()):
            read = np.concatenate([places[each] for op in ops for each in self.steps[op]])
            if isinstance(ops[0], Entrywise):
                matrix, added, extra, moved = self._expand(method, ops, places, mean, cov, read)
            else:
                matrix = self._matrix(ops[0])
                added, extra, moved = matrix @ mean[read] + self._constant(ops[0]), 0, 0
            across = matrix @ cov[read]
            cov = np.block([[cov, across.T], [across, across[:, read] @ matrix.T + extra]])
            ends = np.cumsum([np.prod(self.shapes[op]) for op in ops])
            places |= zip(ops, np.split(len(mean) + np.arange(ends[-1]), ends[:-1]), strict=True)
            mean, shift = np.append(mean, added), np.append(shift, matrix @ shift[read] + moved)
        out = places[self.output]
        return (mean + shift)[out].reshape(self.nodes, -1), (cov - np.outer(shift, shift))[np.ix_(out, out)]

    def _expand(self, method, ops, places, mean, cov, read):
        def of(op):
            own, name = places[self.steps[op][0]], op.activation.name
            if method == "ptpe":
                return expectations(name, mean[own], np.diag(cov)[own])
            return derivatives(name, mean[own])

        (f, d1, d2), c = np.hstack([of(op) for op in ops]), cov[np.ix_(read, read)]
        u, closure = d2 * np.diag(c) / 2, np.outer(d2, d2) * c**2 / 2
        return np.diag(d1), *{
            "t1": (f, 0, 0),
            "1d-t1": (f, 0, 0),
            "t2-tr": (f, 0, u),
            "1d-t2-tr": (f + u, -np.outer(u, u), 0),
            "1d-t2-gc": (f + u, closure, 0),
            "ptpe": (f, closure, 0),
        }[method]
