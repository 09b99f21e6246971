"""Noise on several inputs that are stacked into one matrix."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.noise.distribution import NoiseDistribution
from uamp.noise.kinds import Noise, Values
from uamp.noise.laws import Entries, Law, Tail, hoeffding_tail, laplace_tail


class Placed(NamedTuple):
    noise: Noise
    rows: slice
    width: int
    graph: Graph
    """It has a node for each of the rows."""


@dataclass(frozen=True, eq=False)
class StackedNoise(Noise):
    """Each input's noise is independent of the others'."""

    parts: Mapping[str, Placed]

    @property
    def in_words(self) -> str:  # type: ignore[override]
        return (
            " and ".join(f"{part.noise.in_words} on {name}" for name, part in self.parts.items())
            or "no noise"
        )

    def on(self, graph: Graph, nodes: Int[np.ndarray, " nodes"], values: Values) -> NoiseDistribution:
        places, distributions = [], []
        for name, (noise, rows, width, own) in self.parts.items():
            if len(place := np.flatnonzero((rows.start <= nodes) & (nodes < rows.stop))):
                try:
                    distributions.append(noise.on(own, nodes[place] - rows.start, values[place, :width]))
                except UampError as error:
                    raise type(error)(f"for the input {name!r}, {error}") from None
                places.append(place)
        law = _Parts(values.shape, places, distributions)
        cov = law.covariances(
            [each.cov if each.coupling is None else each.entry_std() ** 2 for each in distributions]
        )
        if not any(each.law or each.coupling is not None for each in distributions):
            return NoiseDistribution(len(nodes), cov)
        moved, discrete = (
            any(getattr(each, name) is not None for each in distributions) for name in ("mean", "values")
        )
        mean = (
            law.stacked([0 if each.mean is None else each.mean for each in distributions]) if moved else None
        )
        return NoiseDistribution(len(nodes), cov, law=law, mean=mean, values=values if discrete else None)


@dataclass(frozen=True, eq=False)
class _Parts(Law):
    shape: tuple[int, ...]
    places: Sequence[Int[np.ndarray, " own"]]
    distributions: Sequence[NoiseDistribution]

    @property
    def name(self) -> str:  # type: ignore[override]
        return " and ".join(each.name for each in self._laws) or "GraphCoupledNoise beside other inputs"

    @property
    def approximation(self) -> str | None:  # type: ignore[override]
        if any(each.coupling is not None for each in self.distributions):
            return "the noise's entries are taken as uncorrelated between nodes"
        return next(filter(None, (each.approximation for each in self._laws)), None)

    @property
    def symmetric(self) -> bool:  # type: ignore[override]
        return not self.approximation and all(each.symmetric for each in self._laws)

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> Entries:
        return self.stacked([next(replace(each, mean=None).draws(rng, 1)) for each in self.distributions])

    def change(self, rng: np.random.Generator, shape: tuple[int, int]) -> Entries:
        return self.stacked(
            [
                each.law.change(rng, (each.num_nodes, each.cov.shape[1]))
                if each.law
                else next(each.draws(rng, 1))
                for each in self.distributions
            ]
        )

    def only(self, rows: Int[np.ndarray, " rows"]) -> Law:
        pairs = [(np.flatnonzero(np.isin(rows, old)), old, distribution) for old, distribution in self._pairs]
        kept = [
            (new, distribution.only(np.searchsorted(old, rows[new])))
            for new, old, distribution in pairs
            if len(new)
        ]
        return _Parts(
            (len(rows), self.shape[1]), [new for new, _ in kept], [distribution for _, distribution in kept]
        )

    def tail_bound(self) -> tuple[Tail, Entries]:
        """A Gaussian is sub-Gaussian, and that bound on `E exp(h Y)` implies Laplace's."""
        if self.approximation:
            raise self._no_tails()
        bounds = [
            each.law.tail_bound() if each.law else (hoeffding_tail, each.cov) for each in self.distributions
        ]
        tail = hoeffding_tail if all(tail is hoeffding_tail for tail, _ in bounds) else laplace_tail
        if any(own not in (hoeffding_tail, laplace_tail) for own, _ in bounds):
            raise self._no_tails()
        return tail, self.covariances([proxy for _, proxy in bounds])

    def extremes(self, log_probability: float) -> tuple[Entries, Entries]:
        ends = [each.extremes(log_probability) for each in self.distributions]
        return self.stacked([least for least, _ in ends]), self.stacked([most for _, most in ends])

    def stacked(self, parts: Sequence[Entries | float]) -> Entries:
        whole = np.zeros(self.shape)
        for (place, distribution), part in zip(self._pairs, parts, strict=True):
            whole[place, : distribution.cov.shape[1]] = part
        return whole

    def covariances(self, parts: Sequence[np.ndarray]) -> Float[np.ndarray, "#rows width *width"]:
        rows, width = self.shape
        if all(each.ndim == 2 for each in parts):
            return self.stacked(parts) if parts else np.zeros((1, width))
        check_memory(8.0 * rows * width**2, "correlated noise beside other inputs", "ask for fewer nodes")
        whole = np.zeros((rows, width, width))
        for place, part in zip(self.places, parts, strict=True):
            own = part.shape[1]
            whole[place, :own, :own] = part if part.ndim == 3 else part[:, None] * np.eye(own)
        return whole

    @property
    def _pairs(self) -> Iterator[tuple[np.ndarray, NoiseDistribution]]:
        return zip(self.places, self.distributions, strict=True)

    @property
    def _laws(self) -> list[Law]:
        return [each.law for each in self.distributions if each.law]
