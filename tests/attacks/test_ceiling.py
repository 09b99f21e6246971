import numpy as np
import pytest
from scipy import stats

import uamp
from branching import Branching
from oracle import random_case

ALONE = uamp.Graph.from_edges([], 1)


@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_the_interval_holds_a_linear_models_closed_form(norm):
    model, graph = uamp.GCN.from_weights([([[0, 3], [0, 4]], [0, 20])]), uamp.Graph.from_edges([], 12)
    found = uamp.attack(model, graph, np.zeros((12, 2)), noise=uamp.IndependentNoise(1), delta=0.1, norm=norm)
    exact, (low, high) = (20 - 5 * stats.norm.isf(0.1)) / {1: 4, 2: 5, np.inf: 7}[norm], found.interval.T
    assert np.sum((low < exact) & (exact < high)) >= 10
    assert ((low < found.radius) & (found.radius < high)).all()
    assert found.radius.mean() == pytest.approx(exact, rel=0.04)


@pytest.mark.parametrize("case", [random_case(1, nodes=5).with_noise_scaled(0.3), Branching(0, blocks=1)])
def test_the_ceiling_is_the_quantile_of_attacks_on_every_draw(case):
    model, graph, features, _ = case.arguments
    changes = 0.05 * np.random.default_rng(0).normal(size=(20, *features.shape))
    each = [uamp.attack(model, graph, features + change, nodes=[0]) for change in changes]
    label = model(graph, features)[0].argmax()
    radii = np.sort([found.radius[0] * (found.label[0] == label) for found in each])
    noise = uamp.SampledNoise(lambda rng: changes[rng.integers(20)])
    # The second smallest of the 20 holds all the quantiles from 0.05 to 0.1.
    found = uamp.attack(model, graph, features, noise=noise, delta=0.075, draws=1000, nodes=[0])
    assert found.radius[0] == pytest.approx(radii[1], rel=1e-3)


def test_an_opaque_model_has_the_same_ceiling_and_flips_leave_fewer_bits_to_the_attacker():
    model, ones = uamp.GCN.from_weights([(np.outer(np.ones(6), [0, 1]), [1.5, 0])]), np.ones((1, 6))
    options = {"noise": uamp.FlipNoise(0.1), "delta": 0.3, "draws": 100, "norm": 0, "limits": (0, 1)}
    # Five flips change the label. Noise makes some with the probability 0.47, and two or more with 0.11.
    for each in (model, uamp.from_function(lambda x: model(ALONE, x), ALONE)):
        assert uamp.attack(each, ALONE, ones, **options).radius.tolist() == [4]


def test_noise_that_changes_the_label_on_its_own_gives_zero_and_no_single_perturbation():
    arguments = uamp.GCN.from_weights([([[0, 1]], [0, 0.1])]), ALONE, [[0]]
    found = uamp.attack(*arguments, noise=uamp.IndependentNoise(1))
    assert (*found.radius, *found.label, *found.new_label) == (0, 1, 0)
    with pytest.raises(ValueError, match="each draw has its own"):
        found.perturbation(0)
    with pytest.raises(ValueError, match="use at least 1000"):
        uamp.attack(*arguments, noise=uamp.IndependentNoise(1), delta=1e-3)
