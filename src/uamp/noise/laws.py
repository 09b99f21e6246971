"""Noise that is not Gaussian: how to draw it, and bounds on its tails."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int
from scipy import special

from uamp._util.arithmetic import ratio
from uamp.errors import UampError

Tail = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From the logarithm of a probability p to a t >= 0 and a rate h > 0, with `P(Y > t + x) <= p exp(-h x)`.

Y is `a . noise / sqrt(a' V a)` for any vector a, and V is a variance proxy.
"""


def gaussian_tail(log_probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tail's logarithm is concave, so it lies under its tangent at t."""
    t = np.maximum(-special.ndtri_exp(log_probability), 0)
    return t, np.sqrt(2 / np.pi) / special.erfcx(t / np.sqrt(2))


def hoeffding_tail(log_probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Only for sub-Gaussian noise, with `E exp(h Y) <= exp(h^2 / 2)`. `quadratic` relies on that too."""
    t = np.sqrt(-2 * log_probability)
    return t, t


def laplace_tail(log_probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Chernoff's `exp(-h t) / (1 - h^2 / 2)`, at `h^2 / 2 = L / (L + 2)` for the probability exp(-L)."""
    level = -log_probability
    rate = np.sqrt(2 * level / (level + 2))
    return (level + np.log1p(level / 2)) / rate, rate


Entries = Float[np.ndarray, "#nodes features"]


class Law(ABC):
    """Noise with mean zero on some rows."""

    name: str
    approximation: str | None = None
    """Why its stated mean and covariance are not exact."""
    symmetric = False
    """A draw is as likely as its negative."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> Entries: ...

    def change(self, rng: np.random.Generator, shape: tuple[int, int]) -> Entries:
        """A draw with its mean, which adding the two would round."""
        return self.draw(rng, shape)

    @abstractmethod
    def only(self, rows: Int[np.ndarray, " rows"]) -> "Law": ...

    def tail_bound(self) -> tuple[Tail, Entries]:
        """The tail, and each entry's variance proxy."""
        raise self._no_tails()

    def extremes(self, log_probability: float) -> tuple[Entries, Entries]:
        """The least and the greatest change of each entry, mean included, but for that probability."""
        raise self._no_tails()

    def _no_tails(self) -> UampError:
        return UampError(
            f"a proof needs a bound on the noise's tails, and {self.name} has none: "
            "certify with `method=sampled`, or sample with uamp.propagate"
        )


@dataclass(frozen=True, eq=False)
class EntryLaw(Law):
    """Independent entries, each with a parameter of its own."""

    parameter: Entries

    def only(self, rows: Int[np.ndarray, " rows"]) -> Law:
        return self if len(self.parameter) == 1 else replace(self, parameter=self.parameter[rows])


class Uniform(EntryLaw):
    """The parameter is the half width."""

    name, symmetric = "UniformNoise", True

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> Entries:
        return self.parameter * rng.uniform(-1, 1, shape)

    def tail_bound(self) -> tuple[Tail, Entries]:
        return hoeffding_tail, self.parameter**2 / 3  # Since `sinh(x) / x <= exp(x^2 / 6)`.

    def extremes(self, log_probability: float) -> tuple[Entries, Entries]:
        return -self.parameter, self.parameter


class Laplace(EntryLaw):
    """The parameter is the standard deviation."""

    name, symmetric = "LaplaceNoise", True

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> Entries:
        return self.parameter * rng.laplace(0, 0.5**0.5, shape)

    def tail_bound(self) -> tuple[Tail, Entries]:
        return laplace_tail, self.parameter**2

    def extremes(self, log_probability: float) -> tuple[Entries, Entries]:
        reach = -log_probability * 0.5**0.5 * self.parameter
        return -reach, reach


class Flips(EntryLaw):
    """The parameter is the mean change: the probability of a flip, with the sign of its direction."""

    name = "FlipNoise"

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> Entries:
        return self.change(rng, shape) - self.parameter

    def change(self, rng: np.random.Generator, shape: tuple[int, int]) -> Entries:
        return np.copysign(rng.random(shape) < np.abs(self.parameter), self.parameter)

    def tail_bound(self) -> tuple[Tail, Entries]:
        """Kearns and Saul's proxy, `(1 - 2 p) / (2 ln((1 - p) / p))`. Near p = 1/2 it is Hoeffding's 1/4."""
        chance = np.abs(self.parameter)
        fair = np.abs(chance - 0.5) < 1e-3
        return hoeffding_tail, np.where(fair, 0.25, ratio(2 * chance - 1, 2 * special.logit(chance)))

    def extremes(self, log_probability: float) -> tuple[Entries, Entries]:
        return -1.0 * (self.parameter < 0), 1.0 * (self.parameter > 0)
