"""What the analyses need to know about an entrywise function."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

Entries = Float[np.ndarray, "*entries"]


class Derivatives(NamedTuple):
    value: Entries
    slope: Entries
    curvature: Entries


class Activation(ABC):
    """A continuous function f, as a hashable object. The proofs trust the five facts after `name`."""

    name: str
    lipschitz: float
    """No slope of f is steeper."""
    starts_convex: bool
    """f is convex left of its first inflection, or everywhere if it has none. Otherwise it is concave."""
    inflections: tuple[float, ...]
    """The points where f turns from convex to concave, or back, in rising order."""
    image: tuple[float, float]
    """No value of f lies outside this interval."""
    smoothness: float = np.inf
    """The slope changes no faster. Infinity, as at a kink, is always safe."""

    @property
    def settings(self) -> dict[str, float]:
        """The arguments that build it again."""
        return {}

    @abstractmethod
    def function(self, x: Any) -> Any:
        """f, on NumPy and JAX arrays alike."""

    @abstractmethod
    def slope(self, x: Entries) -> Entries:
        """f'. At a kink, the slope of either side."""

    @abstractmethod
    def expected(self, mean: Entries, variance: Entries) -> Derivatives:
        """E f, E f' and E f'' under N(mean, variance). The variance may be zero, or below by rounding."""

    def taylor(self, x: Entries) -> Derivatives:
        """f, f' and f'' for the Taylor methods."""
        return self.expected(x, np.zeros_like(x))

    def apply_in_place(self, x: Float[np.ndarray, " entries"]) -> None:
        """f for the samplers, which spend much of their time here. Override it with a compiled loop."""
        x[:] = self.function(x)

    def __repr__(self) -> str:
        return self.name
