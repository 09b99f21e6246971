"""Exact values of `linear`, and what must not change them. test_soundness.py attacks it."""

import numpy as np
import pytest
from scipy import stats

import uamp
from oracle import ACTIVATIONS, NOISES, random_case
from uamp.certificates.linear import intermediate_bounds, method
from uamp.certificates.linear.bound_cache import next_on_grid
from uamp.models.receptive import chunking

ALONE = uamp.Graph.from_edges([], 1)
NO_NOISE = uamp.IndependentNoise(0)


def closed_form(operator, weight, logits, cov, tail, norm=2, mask=True):
    """The radius of the linear model `operator X weight + b`, if each margin may fail with `tail`."""
    radii = []
    for row, own in zip(operator, logits, strict=True):
        label = own.argmax()
        each = []
        for other in np.delete(np.arange(len(own)), label):
            gradient = np.outer(row, weight[:, label] - weight[:, other])
            std = np.sqrt(max(gradient.ravel() @ cov @ gradient.ravel(), 0))
            slack = own[label] - own[other] - stats.norm.isf(tail) * std
            gain = np.linalg.norm((gradient * mask).ravel(), 2 if norm == 2 else 1)
            each.append(0 if slack <= 0 else slack / gain if gain else np.inf)
        radii.append(min(each))
    return np.array(radii)


def masks(case):
    rng, (nodes, features) = np.random.default_rng(0), case.features.shape
    some_nodes, some_features = rng.random((nodes, 1)) < 0.5, np.arange(features) != 1
    return [True, some_nodes, some_features, some_nodes & some_features, rng.random((nodes, features)) < 0.5]


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("norm", [2, np.inf])
@pytest.mark.parametrize("seed", range(4))
def test_one_convolution_has_the_closed_form(noise, norm, seed):
    case = random_case(seed, convolutions=1, noise=noise).with_noise_scaled(0.3)
    logits = case.logits(case.features)
    tail = 0.1 / (logits.shape[1] - 1)
    for mask in masks(case):
        expected = closed_form(case.operator, case.layers[0][0], logits, case.input_cov, tail, norm, mask)
        certificate = uamp.certify(*case.arguments, method=uamp.Linear(norm=norm, mask=mask), delta=0.1)
        assert expected.any()
        assert certificate.radius == pytest.approx(expected, rel=1e-8)
        assert (certificate.norm, certificate.label.tolist()) == (norm, logits.argmax(axis=1).tolist())


@pytest.mark.parametrize("noise", NOISES)
def test_an_sgc_has_the_closed_form(noise):
    case = random_case(1, convolutions=1, noise=noise).with_noise_scaled(0.3)
    (weight, bias), power = case.layers[0], np.linalg.matrix_power(case.operator, 3)
    logits = power @ case.features @ weight + bias
    expected = closed_form(power, weight, logits, case.input_cov, 0.05 / (len(bias) - 1))
    certificate = uamp.certify(uamp.SGC.from_weights(weight, bias, hops=3), *case.arguments[1:])
    assert certificate.radius == pytest.approx(expected, rel=1e-8)
    assert (certificate.method, certificate.guarantee, certificate.delta) == ("linear", "proof", 0.05)


@pytest.mark.parametrize("noise", NOISES)
def test_relus_that_stay_active_cost_none_of_delta(noise):
    case = random_case(0, noise=noise).with_noise_scaled(0.1)
    (first, _), (second, _), (last, _) = case.layers
    case.layers = [(first, np.full(len(second), 1e3)), (second, np.full(len(last), 1e5)), (last[:, :2], 0)]
    # Without edges every node gets the same offset, which the last bias takes away again.
    case.edges, case.edge_weights = np.zeros((0, 2), int), np.zeros(0)
    case.layers[2] = (last[:, :2], -case.logits(0 * case.features)[0])
    if noise == "coupled":
        case.input_cov = np.kron(np.eye(14), case.noise.cov)
    weight, logits = first @ second @ last[:, :2], case.logits(case.features)
    expected = closed_form(np.eye(14), weight, logits, case.input_cov, 0.05)
    radius = uamp.certify(*case.arguments).radius
    assert (radius <= expected * (1 + 1e-9)).all()
    assert radius == pytest.approx(expected, rel=0.01)  # Where the search for eps stops.


@pytest.mark.parametrize(
    ("activation", "noise"), list(zip(ACTIVATIONS, [*NOISES, "independent"], strict=True))
)
def test_no_radius_depends_on_the_other_nodes_or_the_chunks(activation, noise, monkeypatch):
    case = random_case(3, activation, 4, noise).with_noise_scaled(0.05)
    whole = uamp.certify(*case.arguments).radius
    assert np.count_nonzero(whole) > 7
    for nodes in ([5], [9, 2, 9, 13]):
        assert uamp.certify(*case.arguments, nodes=nodes).radius == pytest.approx(whole[nodes], rel=1e-8)
    monkeypatch.setattr(chunking, "CHUNK_VALUES", 1000)
    monkeypatch.setattr(intermediate_bounds, "UNITS_AT_ONCE", 2)
    assert uamp.certify(*case.arguments).radius == pytest.approx(whole, rel=1e-8)


def test_nodes_outside_the_receptive_field_cost_no_delta():
    case, noise = random_case(3), uamp.IndependentNoise(0.02)
    model, graph, features, _ = case.arguments
    larger = uamp.Graph.from_edges(case.edges, 10_000, case.edge_weights)
    padded = np.resize(features, (10_000, features.shape[1]))
    expected = uamp.certify(model, graph, features, noise).radius
    assert uamp.certify(model, larger, padded, noise, nodes=range(14)).radius == pytest.approx(expected)


def test_the_grid_rounds_up_a_little_and_keeps_its_own_points():
    rng = np.random.default_rng(0)
    eps = np.append(10 ** rng.uniform(-30, 30, 1000), [0, 0.5, 1, np.nextafter(1, 2), np.inf])
    points = next_on_grid(eps)
    assert ((eps <= points) & (points <= 1.19 * eps)).all()
    assert np.array_equal(next_on_grid(points), points)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("std", [0, 0.1])
def test_a_tie_for_the_top_class_gets_radius_zero(activation, std):
    model = uamp.GCN.from_weights([(np.eye(2), None), ([[1, 0, 1], [0, 1, 0]], [0, 0, -1])], activation)
    certificate = uamp.certify(
        model, uamp.Graph.from_edges([], 2), [[2, 2], [3, 1]], uamp.IndependentNoise(std)
    )
    assert certificate.radius[0] == 0 < certificate.radius[1] < np.inf


@pytest.mark.parametrize(
    ("layers", "activation"),
    [
        ([(np.zeros((2, 2)), [0, 1])], "relu"),
        ([(np.zeros((2, 2)), None), (np.eye(2), [0, 1])], "gelu"),
        ([(np.eye(2), None), (np.eye(2), None), (np.eye(2), [0, 1.01])], "sigmoid"),
        ([(np.eye(2), None), (np.eye(2), [0, 2.01])], "tanh"),
        ([(np.eye(2), None), ([[0, 1], [1, 3]], [0, 0.1])], "relu"),
    ],
)
def test_a_label_that_nothing_can_change_has_an_infinite_radius(layers, activation):
    arguments = uamp.GCN.from_weights(layers, activation), ALONE, [[0.3, -0.2]]
    assert uamp.certify(*arguments, uamp.IndependentNoise(0.1)).radius.tolist() == [np.inf]
    assert uamp.attack(*arguments).radius.tolist() == [np.inf]


@pytest.mark.parametrize(("activation", "lead"), [("sigmoid", 0.99), ("tanh", 1.99), ("gelu", 50)])
def test_a_label_that_only_a_huge_change_flips_has_a_finite_radius(activation, lead):
    arguments = (
        uamp.GCN.from_weights([(np.eye(2), None), (np.eye(2), [0, lead])], activation),
        ALONE,
        [[0, 0]],
    )
    assert 1 < uamp.certify(*arguments, NO_NOISE).radius[0] < uamp.attack(*arguments).radius[0] < np.inf


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_node_that_the_attacker_cannot_reach_is_safe_unless_the_noise_flips_it(activation):
    model = uamp.GCN.from_weights([(np.eye(2), None)] * 3, activation)
    noise = uamp.IndependentNoise([[0.01], [0.01], [5]])
    arguments = model, uamp.Graph.from_edges([], 3), [[1, 0]] * 3, noise
    touched, safe, noisy = uamp.certify(*arguments, method=uamp.Linear(mask=[True, False, False])).radius
    assert (0 < touched < np.inf, safe, noisy) == (True, np.inf, 0)


def test_a_node_of_degree_zero_has_only_its_bias():
    graph = uamp.Graph.from_edges([[0, 0]], 2, [0])
    arguments = uamp.GCN.from_weights([(np.eye(2), [0, 1])] * 3), graph, np.ones((2, 2))
    for nodes in (None, [0]):
        assert uamp.certify(*arguments, uamp.IndependentNoise(1), nodes=nodes).radius[0] == np.inf
        assert uamp.attack(*arguments, nodes=nodes).new_label[0] == -1


@pytest.mark.parametrize("scale", [2.0**-30, 2.0**30])
def test_the_units_of_the_features_only_scale_the_radius(scale):
    case = random_case(0, "tanh").with_noise_scaled(0.05)
    expected = uamp.certify(*case.arguments).radius, uamp.attack(*case.arguments[:3]).radius
    case = case.with_noise_scaled(scale)
    case.features, case.layers[0] = scale * case.features, (case.layers[0][0] / scale, case.layers[0][1])
    assert uamp.certify(*case.arguments).radius / scale == pytest.approx(expected[0])
    assert uamp.attack(*case.arguments[:3]).radius / scale == pytest.approx(expected[1])


def test_a_smaller_delta_gives_a_smaller_radius_down_to_the_least_float():
    arguments = random_case(0).with_noise_scaled(0.005).arguments
    means = [uamp.certify(*arguments, delta=delta).radius.mean() for delta in (5e-324, 1e-9, 0.05, 0.999)]
    assert 0 < means[0] < means[1] < means[2] < means[3]


def test_a_search_that_never_fails_ends_in_a_radius():
    layers = [([[2, -1], [1, -2]], [-1, 1]), ([[0, 1], [-1, 0]], [1, 2]), ([[1, -1], [-1, 1]], [-2, 0])]
    arguments = uamp.GCN.from_weights(layers, "tanh"), ALONE, [[0, 0]], NO_NOISE
    # The last hidden units are tanh(1 - b) and tanh(2 + a), whose difference never makes up for the bias.
    assert uamp.certify(*arguments, method=uamp.Linear(norm=np.inf)).radius.tolist() == [np.inf]


@pytest.mark.parametrize("std", [0, 0.002, np.linspace(0, 0.002, 8)[:, None], np.linspace(0, 0.002, 90)])
def test_a_wide_model_gets_the_radii_that_it_gets_without_any_shortcut(std, monkeypatch):
    rng = np.random.default_rng(0)
    layers = [
        (rng.normal(size=pair) / 8, rng.normal(size=pair[1]) / 8) for pair in [(90, 70), (70, 20), (20, 3)]
    ]
    graph, features = random_case(0, nodes=8).arguments[1], rng.normal(size=(8, 90))
    arguments, mask = (uamp.GCN.from_weights(layers), graph, features), np.arange(8) != 2

    def radii():
        proved = uamp.certify(*arguments, uamp.IndependentNoise(std), method=uamp.Linear(mask=mask)).radius
        return np.array([proved, uamp.attack(*arguments, mask=mask, dtype=np.float64).radius])

    monkeypatch.setattr(method, "thread_count", lambda: 3)
    quick = radii()
    for module in ("certificates.linear.method", "attacks.attack"):
        monkeypatch.setattr(f"uamp.{module}.rotated", lambda field, threat, _: (field, threat))
    assert quick[0].any()
    assert quick == pytest.approx(radii(), rel=1e-5)
