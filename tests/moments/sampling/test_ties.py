"""Where two logits are equal the first class wins, in the model and in every draw."""

from itertools import pairwise

import numpy as np
import pytest

import uamp
from uamp.certificates.smoothing.votes import count_votes
from uamp.generalization.transductive.monte_carlo import noisy_error_rates
from uamp.models.receptive.field import centred
from uamp.models.receptive.opaque_field import any_field

NODES, DRAWS = 12, 48
RING = uamp.Graph.from_edges([[i, (i + k) % NODES] for i in range(NODES) for k in (1, -1)], NODES)


def without_biases(seed, widths=(9, 4, 3)):
    rng = np.random.default_rng(seed)
    weights = [(rng.normal(size=shape), None) for shape in pairwise(widths)]
    return uamp.GCN.from_weights(weights), 1.0 * (rng.random((NODES, widths[0])) < 0.4)


def assert_votes(field, label):
    """Every consumer of labels finds this one in every draw."""
    rng = np.random.default_rng(0)
    assert (count_votes(field, DRAWS, rng)[np.arange(len(label)), label] == DRAWS).all()
    assert not noisy_error_rates(field, label, DRAWS, rng).any()


@pytest.mark.parametrize("opaque", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_noise_that_deletes_all_features_leaves_a_tie(seed, opaque):
    gcn, bits = without_biases(seed)
    model = uamp.from_function(lambda x: gcn(RING, x), RING) if opaque else gcn
    cases = [(bits, uamp.FlipNoise(0, delete=1)), (0.3 * bits, uamp.SampledNoise(lambda _: -0.3 * bits))]
    if not opaque:
        cases.append((0.3 * bits, uamp.EdgeNoise(0.5) + cases[1][1]))
    for features, noise in cases:
        field = any_field(model, RING, features, noise, None)
        assert_votes(field, np.zeros(NODES, int))
        assert_votes(centred(field).only(np.array([3, 7])), np.zeros(2, int))


@pytest.mark.parametrize("seed", range(4))
def test_the_votes_are_the_models_on_the_same_draws_where_small_weights_often_tie(seed):
    rng = np.random.default_rng(seed)
    weights = [(rng.integers(-1, 2, shape), None) for shape in ((5, 3), (3, 3))]
    model, bits = uamp.GCN.from_weights(weights), 1.0 * (rng.random((NODES, 5)) < 0.4)
    seen = []

    def draw(rng):
        seen.append((rng.random(bits.shape) < 0.3) * (1 - 2 * bits))
        return seen[-1]

    votes = count_votes(any_field(model, RING, bits, uamp.SampledNoise(draw), None), DRAWS, rng)
    labels = np.array([model(RING, bits + change).argmax(axis=1) for change in seen[-DRAWS:]])
    assert np.array_equal(votes, np.eye(3)[labels].sum(axis=0))


@pytest.mark.parametrize("seed", range(4))
def test_gaussian_noise_keeps_the_tie_of_two_classes_with_the_same_weights(seed):
    rng = np.random.default_rng(seed)
    weight = rng.normal(size=(9, 3))[:, [0, 1, 2, 1]]
    model = uamp.GCN.from_weights([(weight, [-99, 0, -99, 0])])
    field = any_field(model, RING, rng.normal(size=(NODES, 9)), uamp.IndependentNoise(1), None)
    assert_votes(field, np.ones(NODES, int))


@pytest.mark.parametrize("seed", range(4))
def test_gaussian_noise_does_not_wake_a_unit_that_it_cannot_reach(seed):
    first = np.random.default_rng(seed).normal(size=(9, 5))
    first[:6, 2] = 0
    model = uamp.GCN.from_weights([(first, None), (np.outer(np.arange(5) == 2, [0, 1]), None)])
    noise = uamp.IndependentNoise(1.0 * (np.arange(9) < 6))
    assert_votes(any_field(model, RING, np.zeros((NODES, 9)), noise, None), np.zeros(NODES, int))


def test_units_that_are_all_off_leave_a_tie_under_gaussian_noise():
    """Without noise the unit is on, and class 1 leads. It is off with the probability Phi(-0.3)."""
    alone, model = uamp.Graph.from_edges([], 1), uamp.GCN.from_weights([([[1]], None), ([[0.1, 0.7]], None)])
    votes = count_votes(
        any_field(model, alone, [[0.3]], uamp.IndependentNoise(1), None), 20_000, np.random.default_rng(0)
    )
    assert votes[0, 0] / 20_000 == pytest.approx(0.382, abs=0.015)


def test_single_precision_makes_no_tie_of_its_own():
    """At node 0, both sigmoids round to 1 in float32, and class 1 leads."""
    graph, features = uamp.Graph.from_edges([], NODES), np.c_[25 * np.eye(NODES, 1), np.ones(NODES)]
    model = uamp.GCN.from_weights([([[1, 1], [0, 1]], None), (np.eye(2), None)], "sigmoid")
    assert_votes(any_field(model, graph, features, uamp.IndependentNoise(0.05), None), np.ones(NODES, int))
