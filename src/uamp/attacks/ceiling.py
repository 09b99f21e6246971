"""The ceiling: a low quantile, over draws of the noise, of the attack's radius. No proof can exceed it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy  # It loads `stats`, which is slow, on first use.
from jaxtyping import Float, Int

from uamp.attacks.search import Found
from uamp.models.form.evaluation import evaluate
from uamp.models.receptive.chunking import chunk_bytes
from uamp.models.receptive.field import ReceptiveField
from uamp.models.receptive.opaque_field import Field, OpaqueField
from uamp.noise.distribution import NoiseDistribution
from uamp.specification.claim import Claim

CONFIDENCE = 0.95
ATTACKED = 2  # So many times the draws that the interval needs are attacked.

Features = Float[np.ndarray, "sources features"]
AttackAll = Callable[[Field, Features, Claim], Found]


def ranks(delta: float, draws: int) -> Int[np.ndarray, "3"]:
    """The quantile's place among the sorted draws, from 1, and the places that enclose it with confidence."""
    low, high = scipy.stats.binom.interval(CONFIDENCE, draws, delta)
    return np.array([np.clip(round(delta * (draws + 1)), 1, draws), low, high + 1], int)


@dataclass(frozen=True, eq=False)
class NoisyNode:
    """A field with one output row, on the features of its sources."""

    field: Field
    claim: Claim
    features: Features
    noise: NoiseDistribution
    seed: tuple[int, int]

    def quantile(
        self, attack_all: AttackAll, perturbation: Features, delta: float, draws: int
    ) -> tuple[Float[np.ndarray, "estimate+low+high"], Float[np.ndarray, " outputs"]]:
        """The ceiling with its interval, and the outputs that the attack gives at it."""
        places = ranks(delta, draws)
        chosen = self._weakest(perturbation, draws)[: ATTACKED * places[-1]]
        found = [self._attacked(attack_all, some) for some in self._batches(chosen)]
        radius, outputs = (np.concatenate(each) for each in zip(*found, strict=True))
        order = np.argsort(radius, kind="stable")
        return np.array([0, *radius[order], np.inf])[places], outputs[order[places[0] - 1]]

    def _attacked(self, attack_all: AttackAll, draws: Int[np.ndarray, " draws"]) -> tuple[np.ndarray, ...]:
        """Each draw's radius and outputs. The radius is 0 where the noise alone breaks the claim."""
        copies, features = self._copies(draws)
        noisy = copies.logits()
        size, outputs, _ = attack_all(copies, features, replace(self.claim[0 * draws], outputs=noisy))
        (broken,) = self.claim.fails(noisy[None])
        return np.where(broken, 0, size), np.where(broken[:, None], noisy, outputs)

    def _weakest(self, perturbation: Features, draws: int) -> Int[np.ndarray, " draws"]:
        """The draws, in the order of their least margin: as they are, or with the noiseless attack on top."""
        leads = []
        for some in self._batches(np.arange(draws)):
            noisy = self._noisy(some)
            logits = self._logits(np.concatenate([noisy, noisy + perturbation]))
            leads.append(self.claim.at(logits[None]).min(axis=2).reshape(2, len(some)))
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
        form, quiet = field.form.repeated(len(draws)), replace(field.noise, num_nodes=len(features))
        return ReceptiveField(draws, form, self._inputs(features), quiet, np.arange(len(features))), features
