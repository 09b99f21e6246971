"""Models from functions, and models with one logit or with values. Linear ones have closed forms."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import uamp
from oracle import NOISES, assert_close, node_blocks, random_case

PAIR = uamp.Graph.from_edges([], 2)
BINARY = uamp.GCN.from_weights([([[3], [4]], [1])])
POINTS = np.array([[1.0, 1.5], [-2, 0]])  # Their logits are 10 and -5.


def as_function(case, xp):
    ((weight, bias),), operator = case.layers, case.operator
    return uamp.from_function(lambda x: xp.asarray(operator) @ x @ weight + bias, case.arguments[1])


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize("noise", NOISES)
def test_a_linear_function_has_its_exact_moments_at_first_order_and_by_sampling(noise, xp):
    case = random_case(0, convolutions=1, noise=noise)
    model, (mean, cov) = as_function(case, xp), case.moments("t1")
    problem = model, model.graph, case.features, case.noise
    assert_close(uamp.propagate(*problem, method="t1", covariance="full").cov, cov, 1e-6)
    blocks = node_blocks(cov, mean.shape[1])
    assert_close(uamp.propagate(*problem, method="t1", nodes=[5, 1]).node_cov, blocks[[5, 1]], 1e-6)
    sampled = uamp.propagate(*problem, method="auto", covariance="full")
    assert sampled.method == "sampling"
    assert np.linalg.norm(sampled.mean - mean) < 3 * sampled.standard_error.mean_l2
    assert (
        np.linalg.norm(sampled.cov - cov) < 2 * sampled.standard_error.cov_frobenius < np.linalg.norm(cov) / 2
    )


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize("norm", [2, np.inf])
def test_the_attack_on_a_linear_function_finds_the_proved_radius(xp, norm):
    case, nodes = random_case(1, convolutions=1), [0, 4]
    exact = uamp.certify(
        *case.arguments[:3], uamp.IndependentNoise(0), method=uamp.Linear(norm=norm), nodes=nodes
    )
    found = uamp.attack(as_function(case, xp), *case.arguments[1:3], norm=norm, nodes=nodes)
    assert found.radius == pytest.approx(exact.radius, rel=1e-3)
    assert (
        case.logits(case.features + found.perturbation(4))[4].argmax() == found.new_label[1] != exact.label[1]
    )


def test_an_equinox_module_is_a_function_and_gets_no_proof():
    layer = eqx.nn.Linear(2, 3, key=jax.random.key(0))
    model, noise = uamp.from_function(jax.vmap(layer), PAIR), uamp.IndependentNoise(2)
    moments = uamp.propagate(model, PAIR, POINTS, noise, method="t1")
    assert_close(moments.node_cov[0], 4 * layer.weight @ layer.weight.T, 1e-6)
    for refused in (uamp.certify, partial(uamp.propagate, method="ptpe"), uamp.failure_probability):
        with pytest.raises(ValueError, match=r"opaque: it is a function.*method='auto'"):
            refused(model, PAIR, POINTS, noise)
    with pytest.raises(ValueError, match="bound to another graph"):
        model(uamp.Graph.from_edges([[0, 1]], 2), POINTS)


def test_finite_differences_follow_each_features_own_size():
    model = uamp.from_function(lambda x: np.sin(x * [1e-4, 1]).astype(np.float32), PAIR)
    points = POINTS * [1e4, 1]
    moments = uamp.propagate(model, PAIR, points, uamp.IndependentNoise([1e4, 1]), method="t1")
    assert_close(moments.variance, np.cos(POINTS) ** 2, 1e-3)


def test_finite_differences_refuse_a_large_input_at_once():
    model = uamp.from_function(lambda x: x[:, :2], PAIR)
    with pytest.raises(ValueError, match="no gradient"):
        uamp.attack(model, PAIR, np.ones((2, 3000)))


def test_one_logit_is_a_classifier_with_its_threshold_at_zero():
    noise, t = uamp.IndependentNoise(0.1), stats.norm.isf(0.05)
    proved = uamp.certify(BINARY, PAIR, POINTS, noise)
    assert proved.label.tolist() == [1, 0]
    assert proved.radius == pytest.approx([2 - 0.1 * t, 1 - 0.1 * t])
    for method in ("theorem1", "node-lipschitz"):
        assert uamp.certify(BINARY, PAIR, POINTS, noise, method=method).radius == pytest.approx(
            np.array([2, 1]) - 0.1 * 19**0.5
        )
    for model in (BINARY, uamp.from_function(lambda x: x @ [3, 4] + 1, PAIR)):
        assert uamp.attack(model, PAIR, POINTS).radius == pytest.approx([2, 1], rel=1e-4)
        assert uamp.smooth(model, PAIR, POINTS, sigma=1, draws=3000).radius == pytest.approx([2, 1], abs=0.2)
        moments = uamp.propagate(model, PAIR, POINTS, uamp.IndependentNoise(1), method="t1")
        table = uamp.node_table(model, PAIR, POINTS, moments)
        assert table["margin"].tolist() == [10, 5]
        assert table["flip_probability"].tolist() == pytest.approx(stats.norm.sf([2, 1]), abs=0.02)


def test_a_regression_has_intervals_and_no_labels():
    model = uamp.from_function(lambda x: x @ [[3, 0], [4, 1]], PAIR, regression=True)
    moments = uamp.propagate(model, PAIR, POINTS, uamp.IndependentNoise(1), method="t1")
    assert_close(moments.interval(0.5), stats.norm.interval(0.5, [[9, 1.5], [-6, 0]], [5, 1]), 0.1)
    table = uamp.node_table(model, PAIR, POINTS, moments)
    assert table[["node", "output", "value"]].to_numpy().tolist() == [
        [0, 0, 9],
        [0, 1, 1.5],
        [1, 0, -6],
        [1, 1, 0],
    ]
    with pytest.raises(ValueError, match="no labels"):
        uamp.attack(model, PAIR, POINTS)
