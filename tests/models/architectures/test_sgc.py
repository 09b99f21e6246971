import numpy as np
import pytest
from scipy import special

import uamp
from oracle import ACTIVATIONS, NOISES, assert_close, expectations, function, random_case
from uamp.models.architectures.gcn import initial_sgc
from uamp.models.training.node_classifier import train


def sgc_of(case, classes, activation=None):
    rng = np.random.default_rng(0)
    weight, bias = rng.normal(size=(case.features.shape[1], classes)), rng.normal(size=classes)
    mean, cov = case.convolved(3)
    model = uamp.SGC.from_weights(weight, bias, hops=3, activation=activation)
    return model, mean @ weight + bias, weight.T @ cov @ weight


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("classes", [2, 7])
@pytest.mark.parametrize("method", ["t2-tr", "ptpe", uamp.Sampling(draws=5, control_variate=True)])
def test_the_moments_of_a_linear_sgc_are_exact(noise, classes, method):
    case = random_case(0, noise=noise)
    model, mean, cov = sgc_of(case, classes)
    moments = uamp.propagate(model, *case.arguments[1:], method=method)
    assert_close(moments.mean, mean)
    assert_close(moments.node_cov, cov)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_an_output_activation_reaches_the_logits_and_both_kinds_of_moments(activation):
    case = random_case(0)
    model, mean, cov = sgc_of(case, 3, activation)
    expected = expectations(activation, mean.ravel(), np.einsum("ncc->nc", cov).ravel())[0].reshape(
        mean.shape
    )
    ptpe, sampled = (uamp.propagate(model, *case.arguments[1:], method=name) for name in ("ptpe", "sampling"))
    assert_close(model(*case.arguments[1:3]), function(activation, mean))
    assert_close(ptpe.mean, expected, 1e-6)
    assert_close(sampled.mean, expected, 0.01)
    assert_close(ptpe.node_cov, sampled.node_cov, 0.1)


def test_a_linear_sgcs_radius_has_a_closed_form():
    case = random_case(0)
    model, mean, cov = sgc_of(case, 2)
    lead, variance = np.abs(mean @ [1, -1]), cov @ [1, -1] @ [1, -1]
    constant = np.linalg.norm(case.operator, 2) ** 3 * np.linalg.norm(model.layers[0].weight, 2)
    expected = (lead - np.sqrt(19 * variance)).clip(min=0) / (np.sqrt(2) * constant)
    assert expected.any()
    assert_close(uamp.certify(model, *case.arguments[1:], method="theorem1").radius, expected)


def test_a_saved_sgc_comes_back_as_one(tmp_path):
    case = random_case(0)
    model, mean, _ = sgc_of(case, 3, "tanh")
    uamp.save_model(model, tmp_path / "model.safetensors")
    loaded = uamp.load_model(tmp_path / "model.safetensors")
    assert isinstance(loaded, uamp.SGC)
    assert_close(loaded(*case.arguments[1:3]), np.tanh(mean))


def test_training_reaches_the_optimum_of_logistic_regression_on_the_convolved_features():
    case = random_case(0, nodes=60)
    _, graph, features, _ = case.arguments
    labels = np.random.default_rng(0).integers(2, size=60)
    initial = initial_sgc(features.shape[1], 2, hops=2, activation=None, seed=0)
    model = train(initial, graph, features, labels, np.ones(60, bool), epochs=2000, learning_rate=0.01)
    residual = special.softmax(model(graph, features), axis=1) - np.eye(2)[labels]
    assert isinstance(model, uamp.SGC)
    assert np.abs(case.convolved(2)[0].T @ residual).max() < 0.01


@pytest.mark.parametrize("hops", [0, 1.5])
def test_hops_must_be_a_positive_whole_number(hops):
    with pytest.raises(ValueError, match="hops must be a whole number of at least 1"):
        uamp.SGC.from_weights(np.eye(2), hops=hops)
