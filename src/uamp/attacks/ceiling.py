"""The ceiling: a low quantile, over draws of the noise, of the attack's radius. No proof can exceed it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy  # It loads `stats`, which is slow, on first use.
from jaxtyping import Float, Int
from scipy import sparse

from uamp.models.form.evaluation import evaluate
from uamp.models.form.operations import Aggregate
from uamp.models.receptive.chunking import chunk_bytes
from uamp.models.receptive.field import ReceptiveField
from uamp.models.receptive.opaque_field import Field, OpaqueField
from uamp.noise.distribution import NoiseDistribution

CONFIDENCE = 0.95
ATTACKED = 2  # So many times the draws that the interval needs are attacked.

Features = Float[np.ndarray, "sources features"]
AttackAll = Callable[[Field, Features], tuple[np.ndarray, np.ndarray, np.ndarray]]
"""From a field and its features to each output row's label, new label and radius."""


def ranks(delta: float, draws: int) -> Int[np.ndarray, "3"]:
    """The quantile's place among the sorted draws, from 1, and the places that enclose it with confidence."""
    low, high = scipy.stats.binom.interval(CONFIDENCE, draws, delta)
    return np.array([np.clip(round(delta * (draws + 1)), 1, draws), low, high + 1], int)


@dataclass(frozen=True, eq=False)
class NoisyNode:
    """A field with one output row, on the features of its sources."""

    field: Field
    features: Features
    noise: NoiseDistribution
    seed: tuple[int, int]

    def quantile(
        self, attack_all: AttackAll, perturbation: Features, delta: float, draws: int
    ) -> tuple[Float[np.ndarray, "estimate+low+high"], int]:
        """The ceiling with its interval, and the label that the attack gives at it."""
        places, label = ranks(delta, draws), int(self.field.logits().argmax())
        chosen = self._weakest(perturbation, label, draws)[: ATTACKED * places[-1]]
        found = [attack_all(*self._copies(some)) for some in self._batches(chosen)]
        noisy_label, new_label, radius = (np.concatenate(each) for each in zip(*found, strict=True))
        kept = noisy_label == label
        radius, new_label = np.where(kept, radius, 0), np.where(kept, new_label, noisy_label)
        order = np.argsort(radius, kind="stable")
        return np.array([0, *radius[order], np.inf])[places], new_label[order[places[0] - 1]]

    def _weakest(self, perturbation: Features, label: int, draws: int) -> Int[np.ndarray, " draws"]:
        """The draws, in the order of the label's lead: as they are, or with the noiseless attack on top."""
        leads = []
        for some in self._batches(np.arange(draws)):
            noisy = self._noisy(some)
            logits = self._logits(np.concatenate([noisy, noisy + perturbation])).reshape(2, len(some), -1)
            leads.append(logits[..., label] - np.delete(logits, label, axis=2).max(axis=2))
        return np.argsort(scipy.stats.rankdata(np.hstack(leads), axis=1).min(axis=0), kind="stable")

    def _batches(self, draws: Int[np.ndarray, " draws"]) -> list[Int[np.ndarray, " some"]]:
        if isinstance(self.field, OpaqueField):
            return list(draws[:, None])
        each = 80 * (self.features.size + self.field.most_rows * self.field.most_channels)
        return np.array_split(draws, min(len(draws), math.ceil(len(draws) * each / chunk_bytes())))

    def _noisy(self, draws: Int[np.ndarray, " draws"]) -> Float[np.ndarray, "draws sources features"]:
        """Each draw has a stream of its own, so that it need not be kept."""
        streams = (np.random.default_rng([*self.seed, draw]) for draw in draws)
        return np.array([next(self.noise.noisy(self.features, rng, 1)) for rng in streams])

    def _inputs(self, features: np.ndarray) -> np.ndarray:
        weight = self.field.noise.weight
        return features if weight is None else features @ weight

    def _logits(
        self, features: Float[np.ndarray, "draws sources features"]
    ) -> Float[np.ndarray, "draws classes"]:
        if isinstance(self.field, OpaqueField):
            return np.concatenate([replace(self.field, inputs=each).logits() for each in features])
        return evaluate(self.field.form, self._inputs(features).swapaxes(0, 1))[0]

    def _copies(self, draws: Int[np.ndarray, " draws"]) -> tuple[Field, Features]:
        """One field with a component for each draw."""
        field, features = self.field, np.concatenate(self._noisy(draws))
        if isinstance(field, OpaqueField):
            return replace(field, inputs=features, rows=None), features
        identity = sparse.eye_array(len(draws))
        hops = {op: Aggregate(sparse.kron(identity, op.operator, "csr")) for op in field.form.hops}
        tiled = {op: op.on_rows(np.tile(np.arange(op.rows), len(draws))) for op in field.form if op.rows}
        form, quiet = field.form.replaced(hops | tiled), replace(field.noise, num_nodes=len(features))
        return ReceptiveField(draws, form, self._inputs(features), quiet, np.arange(len(features))), features
