from dataclasses import replace

import equinox as eqx
import jax
import numpy as np
import pytest

import uamp
from oracle import assert_close, function, random_case
from uamp.errors import TooLarge
from uamp.models.training.loop import as_float32
from uamp.models.training.margin_bound import Neighbourhoods, margin_bounds
from uamp.models.training.node_classifier import LabelledGraph, TrainableNetwork

NODES = np.array([0, 2, 3, 7, 8, 13])  # The last has no edges.
compiled_bounds = eqx.filter_jit(margin_bounds)


def arguments_of(case):
    """For the margins of the predicted labels."""
    model, graph, features, _ = case.arguments
    data = LabelledGraph(model, graph, features, case.logits(features).argmax(axis=1), NODES)
    return as_float32(TrainableNetwork(model)), data, Neighbourhoods.of(model, model.operator(graph), NODES)


def bounds(case, radius):
    return np.array(compiled_bounds(*arguments_of(case), np.array(radius, np.float32)))


def dense_bound(case, node, other, radius):
    """Back-substitution on the flattened features, with each line through the ends of its interval."""
    (first, first_bias), (second, second_bias) = case.layers
    into = np.kron(case.operator, first.T)
    z = into @ case.features.ravel() + np.tile(first_bias, len(case.features))
    low, high = (z + sign * radius * np.linalg.norm(into, axis=1) for sign in (-1, 1))
    slope = (function(case.activation, high) - function(case.activation, low)) / (high - low)
    chord_at_zero = function(case.activation, low) - slope * low
    label = case.logits(case.features)[node].argmax()
    out = np.kron(case.operator[node], second[:, label] - second[:, other])
    centre = out @ (slope * z) + out.clip(max=0) @ chord_at_zero + second_bias[label] - second_bias[other]
    return centre - radius * np.linalg.norm((out * slope) @ into)


@pytest.mark.parametrize("activation", ["relu", "leaky_relu"])
def test_the_bound_is_back_substitution_with_dense_matrices(activation):
    case = replace(random_case(1, convolutions=2), activation=activation)
    for radius in (0.05, 0.5, 3):
        actual = bounds(case, radius)
        expected = [[dense_bound(case, node, c, radius) for c in range(actual.shape[1])] for node in NODES]
        assert_close(actual, expected, 1e-5)


@pytest.mark.parametrize(("convolutions", "tightness"), [(1, 0.99), (2, 0.5)])
def test_the_bound_fails_at_the_attacks_radius_and_holds_somewhat_below(convolutions, tightness):
    case = random_case(1, convolutions=convolutions)
    found = uamp.attack(*case.arguments[:3], nodes=NODES)
    assert np.isfinite(found.radius).all()
    for row, (label, radius) in enumerate(zip(found.label, found.radius, strict=True)):
        at, below = (np.delete(bounds(case, share * radius)[row], label).min() for share in (1, tightness))
        assert at < 1e-5
        assert below > 0


def test_the_gradient_is_finite_where_weight_decay_has_left_only_zeros():
    network, *others = arguments_of(random_case(1, convolutions=2))
    gradient = jax.jit(jax.grad(lambda network: margin_bounds(network, *others, 0.5).sum()))
    assert all(
        np.isfinite(each).all() for each in jax.tree.leaves(gradient(jax.tree.map(np.zeros_like, network)))
    )


def test_a_hub_that_outgrows_the_memory_budget_is_refused():
    star = uamp.Graph.from_edges([[leaf, 0] for leaf in range(1, 5000)], 5000)
    with uamp.using(memory_gb=0.5), pytest.raises(TooLarge, match="the loss on the bound"):
        uamp.train(star, np.ones((5000, 1)), np.arange(5000) % 2, radius=1)
