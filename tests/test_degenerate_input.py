"""Graphs without edges, noise that is zero, and input in single precision."""

import numpy as np
import pytest

import uamp
from uamp.moments.expansions.method import UPDATES

RNG = np.random.default_rng(0)
FEATURES, WEIGHT = RNG.normal(size=(5, 3)), RNG.normal(size=(3, 2))
NO_EDGES = uamp.Graph.from_edges([], 5)
STD = np.where(RNG.random((5, 3)) < 0.5, 0.1, 0) * (np.arange(5) > 0)[:, None]
DEEP = [(WEIGHT, None), (RNG.normal(size=(2, 2)), None)]


@pytest.mark.parametrize("method", [*UPDATES, "sampling-cv"])
def test_without_edges_each_node_has_its_own_noise_even_if_that_is_zero(method):
    model = uamp.GCN.from_weights([(WEIGHT, None)])
    moments = uamp.propagate(model, NO_EDGES, FEATURES, uamp.IndependentNoise(STD), method=method)
    np.testing.assert_allclose(moments.mean, FEATURES @ WEIGHT)
    np.testing.assert_allclose(
        moments.node_cov, np.einsum("fa,nf,fb->nab", WEIGHT, STD**2, WEIGHT), atol=1e-12
    )


@pytest.mark.parametrize("method", [*UPDATES, "sampling", "sampling-cv"])
def test_zero_noise_gives_the_plain_logits_and_no_variance(method):
    model = uamp.GCN.from_weights(DEEP, "tanh")  # The Taylor methods replace ReLU by a softplus.
    moments = uamp.propagate(model, NO_EDGES, FEATURES, uamp.IndependentNoise(0), method=method)
    np.testing.assert_allclose(moments.mean, np.tanh(FEATURES @ WEIGHT) @ DEEP[1][0], atol=1e-12)
    np.testing.assert_allclose(moments.node_cov, 0, atol=1e-12)


def test_a_certificate_for_single_precision_input_is_worked_out_in_double():
    weight, features = WEIGHT.astype(np.float32), FEATURES.astype(np.float32)
    model = uamp.GCN.from_weights([(weight, None)])
    normal = weight.astype(float) @ [1, -1]
    distance = abs(features.astype(float) @ normal) / np.linalg.norm(normal)
    radius = uamp.certify(model, NO_EDGES, features, uamp.IndependentNoise(0)).radius
    assert (radius <= distance).all()
    np.testing.assert_allclose(radius, distance, rtol=1e-8)
