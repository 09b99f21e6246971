from itertools import combinations

import numpy as np
import ot
import pytest
from scipy import special
from scipy.spatial.distance import cdist

import uamp
from oracle import ACTIVATIONS, NOISES, assert_close, function, random_case, wasserstein
from uamp.generalization.distance import convolved
from uamp.generalization.distance import fcd as distance
from uamp.generalization.inductive.losses import output_lipschitz

FEW = uamp.ExactTransport(draws=20)
NO_EDGES = uamp.Graph.from_edges([], 2)


def clouds(case, hops, draws=20):
    """The points that `fcd` transports, from the oracle's moments."""
    mean, cov = case.convolved(hops)
    values, vectors = np.linalg.eigh(cov)
    roots = vectors * np.sqrt(values.clip(min=0))[:, None] @ vectors.mT
    normal = np.random.default_rng(0).normal(size=(draws, mean.shape[1]))
    return mean[:, None] + (normal - normal.mean(axis=0)) @ roots


def all_pairs(points, **orders):
    return np.array([[wasserstein(a, b, **orders) for b in points] for a in points])


def random_sgc(case, activation, seed, classes=3):
    rng = np.random.default_rng(seed)
    weight, bias = rng.normal(size=(case.features.shape[1], classes)), rng.normal(size=classes)
    model = uamp.SGC.from_weights(weight, bias, hops=2, activation=activation)
    return model, lambda x: function(activation, x @ weight + bias) if activation else x @ weight + bias


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("hops", [0, 1, 3])
def test_the_closed_form_matches_dense_moments_with_singular_covariances(noise, hops):
    case = random_case(0, noise=noise)
    mean, cov = case.convolved(hops)
    expected = np.zeros((14, 14))
    for i, j in combinations(range(14), 2):
        fidelity = np.sqrt(np.linalg.eigvals(cov[i] @ cov[j]).real.clip(min=0)).sum()
        squared = np.sum((mean[i] - mean[j]) ** 2) + np.trace(cov[i] + cov[j]) - 2 * fidelity
        expected[i, j] = expected[j, i] = np.sqrt(squared)
    assert_close(uamp.fcd(*case.arguments[1:], hops=hops), expected)


def test_the_closed_form_matches_pots_on_regular_covariances():
    rng = np.random.default_rng(0)
    mean, factors = rng.normal(size=(2, 3)), rng.normal(size=(2, 3, 3))
    cov = factors @ factors.mT
    actual = uamp.fcd(NO_EDGES, mean, uamp.CorrelatedNoise(cov))[0, 1]
    assert actual == pytest.approx(ot.gaussian.bures_wasserstein_distance(*mean, *cov))


def test_noise_that_the_nodes_share_is_the_same_as_noise_given_for_each():
    _, graph, features, _ = random_case(0).arguments
    shared, each = (
        uamp.fcd(graph, features, uamp.IndependentNoise(std)) for std in (0.3, np.full(features.shape, 0.3))
    )
    assert_close(shared, each)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("p", "norm"), [(1, 2), (1, 1), (2.5, 2)])
def test_exact_transport_solves_the_assignment_problem(noise, p, norm):
    case = random_case(1, noise=noise, nodes=7)
    actual = uamp.fcd(*case.arguments[1:], p=p, norm=norm, method=FEW)
    assert_close(actual, all_pairs(clouds(case, 2), p=p, norm=norm), 1e-6)


def test_transport_approaches_the_known_distances_between_two_widths():
    arguments = NO_EDGES, [[0.0], [0.0]], uamp.IndependentNoise([[1.0], [3.0]])
    for p in (1, 2, 3):
        moment = 2 ** (p / 2) * special.gamma((p + 1) / 2) / np.sqrt(np.pi)
        actual = uamp.fcd(*arguments, p=p, method=uamp.ExactTransport(draws=600))[0, 1]
        assert actual == pytest.approx(2 * moment ** (1 / p), rel=0.1)


@pytest.mark.parametrize("method", ["exact", "sinkhorn"])
@pytest.mark.parametrize("p", [1, 2, 8, 200])
@pytest.mark.parametrize("features", [1, 5])
def test_a_shift_far_below_the_noise_is_measured_exactly(method, p, features):
    means = np.outer([0, 0.01], np.eye(features)[0])
    assert uamp.fcd(NO_EDGES, means, uamp.IndependentNoise(1), p=p, method=method)[0, 1] == pytest.approx(
        0.01
    )


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_sinkhorn_falls_towards_exact_transport_in_any_unit(scale):
    case = random_case(2, nodes=5)
    arguments = case.arguments[1], scale * case.features, uamp.IndependentNoise(scale * case.noise.std)
    exact = scale * all_pairs(clouds(case, 2))
    rough, fine = (
        uamp.fcd(*arguments, p=1, method=uamp.Sinkhorn(draws=20, regularization=r)) for r in (0.2, 0.01)
    )
    assert (rough >= fine).all()
    assert (fine >= exact * (1 - 1e-3)).all()
    assert_close(fine, exact, 0.01)


@pytest.mark.parametrize("method", ["auto", "exact", "sinkhorn"])
@pytest.mark.parametrize(("p", "norm"), [(1, 2), (2, 2), (3, 3)])
def test_without_noise_it_is_the_distance_between_convolved_features(method, p, norm):
    case = random_case(0, nodes=5)
    mean, _ = case.convolved(2)
    actual = uamp.fcd(
        case.arguments[1], case.features, uamp.IndependentNoise(0), p=p, norm=norm, method=method
    )
    assert_close(actual, cdist(mean, mean, "minkowski", p=norm))


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("settings", [{}, {"p": 1, "method": FEW}, {"p": 3, "method": FEW}])
@pytest.mark.parametrize("seed", range(2))
def test_propositions_1_to_3_it_is_a_pseudometric(noise, settings, seed):
    arguments = random_case(seed, noise=noise, nodes=8).arguments[1:]
    d = uamp.fcd(*arguments, **settings, pairs=np.argwhere(np.ones((8, 8)))).reshape(8, 8)
    assert not d.diagonal().any()
    assert np.array_equal(d, d.T)
    assert (d[:, None] <= d[:, :, None] + d + 1e-7).all()
    assert_close(d, uamp.fcd(*arguments, **settings))


@pytest.mark.parametrize("p", [1, 2])
def test_distinct_nodes_can_be_at_distance_zero_and_noise_alone_can_part_two(p):
    graph = uamp.Graph.from_edges([[0, 1], [1, 0]], 3)
    d = uamp.fcd(graph, [[1.0, 4.0], [3.0, 0.0], [2.0, 2.0]], uamp.CorrelatedNoise([[2, 1], [1, 2]]), p=p)
    assert d[0, 1] == 0
    assert d[0, 2] > 0.3


@pytest.mark.parametrize("activation", [None, *ACTIVATIONS])
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("p", [1, 2])
def test_theorems_2_and_3_outputs_are_at_most_c_l_times_as_far_apart(activation, noise, p):
    """A zero FCD then forces equal outputs. Without an activation these are Corollaries 3 and 5."""
    case = random_case(3, noise=noise, nodes=6)
    model, head = random_sgc(case, activation, seed=p)
    outputs = all_pairs(head(clouds(case, 2)), p=p)
    inputs = uamp.fcd(*case.arguments[1:], p=p, method=FEW)
    assert outputs.max() > 0
    assert (outputs <= output_lipschitz(model) * inputs + 1e-7).all()


def test_c_l_is_reached_along_the_top_singular_vector():
    weight = np.random.default_rng(0).normal(size=(4, 3))
    model, features = uamp.SGC.from_weights(weight, hops=2), np.outer([0, 1], np.linalg.svd(weight)[0][:, 0])
    gap = np.linalg.norm(np.subtract(*model(NO_EDGES, features)))
    assert gap == pytest.approx(
        output_lipschitz(model) * uamp.fcd(NO_EDGES, features, uamp.IndependentNoise(1))[0, 1]
    )


@pytest.mark.parametrize("activation", [None, *ACTIVATIONS])
@pytest.mark.parametrize("p", [1, 2, 3])
def test_corollaries_2_and_4_hold_without_noise_in_every_lp_norm(activation, p):
    case = random_case(4)
    model, _ = random_sgc(case, activation, seed=0)
    graph, weight = case.arguments[1], model.layers[0].weight
    logits = model(graph, case.features)
    # Riesz and Thorin bound the operator norm between those for 1 and for infinity.
    constant = np.linalg.norm(weight.T, 1) ** (1 / p) * np.linalg.norm(weight.T, np.inf) ** (1 - 1 / p)
    slope = {"gelu": 1.129, "sigmoid": 0.25}.get(activation, 1)
    inputs = uamp.fcd(graph, case.features, uamp.IndependentNoise(0), p=p, norm=p)
    assert (cdist(logits, logits, "minkowski", p=p) <= slope * constant * inputs + 1e-12).all()


@pytest.mark.parametrize(("activation", "separates"), [(None, True), ("tanh", True), ("relu", False)])
def test_theorem_9_an_invertible_model_parts_exactly_the_nodes_that_fcd_parts(activation, separates):
    graph = uamp.Graph.from_edges([[0, 1], [1, 0]], 4)
    features, noise = [[1, 2], [0, 1], [-1, -1], [-2, -1]], uamp.IndependentNoise(0.01)
    model = uamp.SGC.from_weights([[2, 1], [0, 1]], hops=2, activation=activation)
    mean = uamp.propagate(model, graph, features, noise, method="ptpe").mean
    assert np.array_equal(cdist(mean, mean) > 1e-9, uamp.fcd(graph, features, noise) > 1e-9) == separates


def test_chunks_change_nothing(monkeypatch):
    arguments = random_case(0, noise="correlated").arguments[1:]
    whole = uamp.fcd(*arguments)
    monkeypatch.setattr(convolved, "ROWS_AT_ONCE", 3)
    monkeypatch.setattr(distance, "ENTRIES_AT_ONCE", 50)
    assert_close(uamp.fcd(*arguments), whole)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"p": 0.5}, "p must be at least 1"),
        ({"p": np.inf}, "p must be finite"),
        ({"norm": 400}, "norm is limited to 16"),
        ({"p": 10**400}, "real numbers"),
        ({"hops": -1}, "hops must be a whole number"),
        ({"method": "emd"}, "choose from auto, exact, sinkhorn"),
        ({"pairs": [0, 1]}, r"shape \(m, 2\)"),
        ({"pairs": [[0, 14]]}, "node 14, which does not exist"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        uamp.fcd(*random_case(0).arguments[1:], **settings)


def test_transport_between_all_pairs_of_a_large_graph_is_refused_but_a_few_pairs_are_not():
    arguments = uamp.Graph.from_edges([], 2000), np.arange(2000.0)[:, None], uamp.IndependentNoise(1)
    with pytest.raises(ValueError, match="pairs="):
        uamp.fcd(*arguments, p=1)
    assert uamp.fcd(*arguments, p=1, pairs=[[1999, 4]]) == pytest.approx([1995])


@pytest.mark.parametrize("size", [1e200, 1e-200])
@pytest.mark.parametrize(
    ("options", "length"),
    [({}, 5), ({"norm": 3}, 91 ** (1 / 3)), ({"method": "exact"}, 5), ({"method": "sinkhorn", "norm": 1}, 7)],
)
def test_features_whose_squares_leave_float64_have_their_distance(size, options, length):
    features = [[0, 0, 1e200], [3 * size, 4 * size, 1e200]]
    distances = uamp.fcd(uamp.Graph.from_edges([], 2), features, uamp.IndependentNoise(0), **options)
    assert distances[0, 1] / size == pytest.approx(length)


@pytest.mark.parametrize("method", ["auto", "exact"])
def test_a_distance_beyond_float64_is_refused(method):
    with pytest.raises(ValueError, match="the distances overflow"):
        uamp.fcd(uamp.Graph.from_edges([], 2), [[1e308], [-1e308]], uamp.IndependentNoise(1), method=method)


def test_a_large_p_between_different_covariances_is_right_or_refused():
    means, stds = [[0.0], [0.01]], uamp.IndependentNoise([[1.0], [1.001]])
    with pytest.raises(ValueError, match=r"p is limited to 2 ln\(draws\), here 9.2"):
        uamp.fcd(NO_EDGES, means, stds, p=50)
    # On a line, the best plan pairs the points in sorted order. Here they come a little out of it.
    first = np.sort(np.random.default_rng(0).normal(size=(100, 1)), axis=0)
    first[0] -= 100
    second = 1.001 * first
    swapped = second[np.r_[0:40, 59:39:-1, 60:100]]
    expected = np.mean(np.abs(first - second) ** 9) ** (1 / 9)
    assert uamp.ExactTransport().distance(first, swapped, p=9) == pytest.approx(expected, rel=1e-9)
