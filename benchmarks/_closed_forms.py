"""Small models under standard normal noise, whose risk of passing an upper limit is known."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate, stats

import uamp

NODE = uamp.Graph.from_edges([], 1)
tail = stats.norm.sf


class Known(NamedTuple):
    model: uamp.Model
    inputs: int
    limit: float
    truth: float

    def risk(self, **options: Any) -> uamp.Risk:
        noise = uamp.IndependentNoise(1.0)
        return uamp.risk(self.model, NODE, np.zeros((1, self.inputs)), noise, above=self.limit, **options)


def network(first: np.ndarray, bias: np.ndarray | None, second: np.ndarray) -> uamp.Model:
    return replace(uamp.GCN.from_weights([(first, bias), (second[:, None], None)]), regression=True)


def opaque(function: Callable[[np.ndarray], float]) -> uamp.Model:
    return uamp.from_function(lambda x: np.array([[function(x[0])]]), NODE, regression=True)


def plane() -> Known:
    return Known(network(np.full((25, 1), 0.2), np.array([1.0]), np.ones(1)), 25, 5.75, tail(4.75))


def two_sides() -> Known:
    """|u|, whose slope without noise shows neither way."""
    return Known(network(np.eye(10, 1) * [1, -1], None, np.ones(2)), 10, 4.9, 2 * tail(4.9))


def hidden_way() -> Known:
    """u + 100 relu(v - 4). The slope points along u, but v fails 30 times as often."""
    truth = integrate.quad(
        lambda v: stats.norm.pdf(v) * tail(4.75 - 100 * (v - 4)), 4, 9, points=[4.05, 4.2]
    )[0]
    model = network(np.eye(10, 2), np.array([20.0, -4]), np.array([1.0, 100]))
    return Known(model, 10, 24.75, truth + tail(-4) * tail(4.75))


def five_ways() -> Known:
    """The largest of five inputs, in a function without a gradient of its own."""
    return Known(opaque(lambda u: u.max()), 5, 5.0, 1 - tail(-5.0) ** 5)


def bent(curvature: float = 0.03, others: int = 50) -> Known:
    """u + curvature |v|^2. The many v move the failures far from the design point."""
    limit = 5 + curvature * others
    truth = integrate.quad(lambda s: stats.chi2.pdf(s, others) * tail(limit - curvature * s), 0, 6 * others)[
        0
    ]
    return Known(opaque(lambda u: u[0] + curvature * u[1:] @ u[1:]), 1 + others, limit, truth)


def sphere() -> Known:
    """It fails in every direction alike, which no few shifts can cover."""
    return Known(opaque(lambda u: u @ u), 30, stats.chi2.isf(1e-5, 30), 1e-5)


def jump() -> Known:
    """No slope leads to the likelier way."""
    return Known(opaque(lambda u: u[0] + 100 * (u[1] > 4)), 2, 4.75, tail(4) + tail(-4) * tail(4.75))


CASES = [plane, two_sides, hidden_way, five_ways, bent, sphere, jump]
