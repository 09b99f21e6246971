"""A claim's margins as a function of the Gaussian noise, which is flattened into one vector."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from uamp._util.runtime import check_memory
from uamp.models.form.evaluation import evaluate, mapped
from uamp.models.form.jacobians import differentiated
from uamp.models.receptive.opaque_field import Field, OpaqueField
from uamp.moments.sampling.noise_factors import FactoredNoise
from uamp.specification.claim import Claim, Points

Vectors = Float[np.ndarray, "count entries"]

BATCH_ENTRIES = 2**18  # Of the widest value, which should stay in the cache.
GRADIENT_RUNS = 2  # A pass forwards and one backwards.


class LimitState:
    """The noise's covariance C may be singular, so it is only ever multiplied, and never inverted."""

    def __init__(self, field: Field, claim: Claim) -> None:
        self.field, self.claim, self.size = field, claim, field.inputs.size
        self.runs = 0
        """Of the model, so far."""
        self._noise = FactoredNoise.of(field.noise, np.float64)
        rows = len(field.inputs) if isinstance(field, OpaqueField) else field.most_rows
        self.batch = max(1, BATCH_ENTRIES // (rows * max(field.most_channels, self._noise.factor.width)))

    def batches(self, count: int) -> Iterator[slice]:
        return (slice(start, min(start + self.batch, count)) for start in range(0, count, self.batch))

    def draw(self, rng: np.random.Generator, count: int) -> Vectors:
        check_memory(
            24.0 * count * self.size, "the search for ways to fail", "leave out the hubs with `nodes=`"
        )
        factor, weight, noise = self._noise.factor, self._noise.weight, np.empty((count, self.size))
        for part in self.batches(count):
            drawn = factor.draw(rng, part.stop - part.start)
            noise[part] = _flat(drawn if weight is None else mapped(drawn, weight))
        return noise

    def times_cov(self, vectors: Vectors) -> Vectors:
        noise, weight = replace(self.field.noise, weight=None), self.field.noise.weight
        shaped = vectors.reshape(-1, *self.field.inputs.shape)
        if weight is None:
            return noise.times_cov(shaped).reshape(vectors.shape)
        return mapped(noise.times_cov(mapped(shaped, weight.T)), weight).reshape(vectors.shape)

    def outputs(self, noise: Vectors) -> Points:
        """Far out, they need not be finite."""
        field = self.field
        self.runs += len(noise)
        with np.errstate(all="ignore"):
            if isinstance(field, OpaqueField):
                return np.stack([field.model.function(x)[field.nodes] for x in self._each(noise)], axis=1)
            parts = [evaluate(field.form, self._noisy(noise[part])) for part in self.batches(len(noise))]
        return np.concatenate(parts, axis=1)

    def margins(self, noise: Vectors) -> Float[np.ndarray, "count conditions"]:
        """Of the first target. Outputs that are not finite count as those without noise."""
        outputs = self.outputs(noise)
        return self.claim.at(np.where(np.isfinite(outputs), outputs, self.claim.outputs[:, None]))[0]

    def tangents(
        self, noise: Vectors, conditions: Int[np.ndarray, " count"]
    ) -> tuple[Float[np.ndarray, " count"], Vectors]:
        """One of the only target's margins at each point, and its gradient. Both are 0 if not finite."""
        self.runs += GRADIENT_RUNS * len(noise)
        rows = self.claim.rows(conditions[None])[0]
        with np.errstate(all="ignore"):
            parts = [self._pulled(noise[part], rows[part]) for part in self.batches(len(noise))]
            outputs, gradients = map(np.concatenate, zip(*parts, strict=True))
            margins = self.claim.at(outputs[None])[0, np.arange(len(noise)), conditions]
        finite = np.isfinite(margins) & np.isfinite(gradients).all(axis=1)
        return np.where(finite, margins, 0), np.where(finite[:, None], gradients, 0)

    def _pulled(self, noise: Vectors, rows: np.ndarray) -> tuple[np.ndarray, Vectors]:
        field = self.field
        if isinstance(field, OpaqueField):
            node, found = field.nodes.item(), []
            for x, row in zip(self._each(noise), rows, strict=True):
                outputs, pullback = field.model.differentiated(x)
                found.append((outputs[node], pullback(np.eye(len(outputs), 1, -node) * row).ravel()))
            return np.array([y for y, _ in found], float), np.array([slope for _, slope in found], float)
        outputs, pullback = differentiated(field.form, self._noisy(noise))
        return outputs[0], _flat(pullback(rows[None]))

    def _each(self, noise: Vectors) -> Iterator[np.ndarray]:
        return (self.field.inputs + each.reshape(self.field.inputs.shape) for each in noise)

    def _noisy(self, noise: Vectors) -> Float[np.ndarray, "rows count width"]:
        inputs = self.field.inputs
        return np.add(inputs[:, None], noise.reshape(-1, *inputs.shape).swapaxes(0, 1), order="C")


def _flat(signal: Float[np.ndarray, "rows count width"]) -> Vectors:
    return signal.swapaxes(0, 1).reshape(signal.shape[1], -1)
