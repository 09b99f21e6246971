import numpy as np
import pytest

import uamp
from uamp.certificates.lipschitz.theorem1 import margin_constant
from uamp.moments.margins import MarginMoments
from uamp.paper.metrics.published_radii import published_lipschitz, smoothing_errors, theorem1_errors

NODES = 50
THRESHOLD = uamp.GCN.from_weights([([[0, 1]], None)]), uamp.Graph.from_edges([], NODES)


@pytest.mark.parametrize(("activation", "expected"), [("gelu", 1.1**2), ("sigmoid", 0.25**2)])
def test_the_published_constant_differs_only_in_gelus_slope(activation, expected):
    model = uamp.GCN.from_weights([([[1.0]], None)] * 3, activation)
    true = np.prod([layer.lipschitz for layer in model.layers])
    assert published_lipschitz(model, true) == pytest.approx(expected)


def test_theorem_1s_standard_error_is_that_of_a_sample_mean_and_a_sample_deviation():
    never = np.zeros(NODES, bool)
    margins = MarginMoments(np.full((NODES, 1), 9.0), np.ones((NODES, 1)), never, never)
    each_node = np.sqrt((1 + 19 / 2) / 10_000) / np.sqrt(2)
    errors = theorem1_errors(margins, margin_constant(1), 0.05, np.ones(NODES, bool))
    assert errors == pytest.approx({"certified": 0, "radius": each_node / np.sqrt(NODES)}, rel=0.35)


def test_smoothings_standard_error_is_its_spread_over_seeds():
    settings, features = {"sigma": 1.0, "draws": 1000, "delta": 0.05}, np.linspace(0.3, 1.5, NODES)[:, None]
    runs = [uamp.smooth(*THRESHOLD, features, **settings, seed=seed).radius for seed in range(60)]
    spread = np.std(np.mean(runs, axis=1))
    assert smoothing_errors(runs[0], settings)["radius"] == pytest.approx(spread, rel=0.35)
