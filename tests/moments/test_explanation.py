from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import special

import uamp
from branching import Branching
from oracle import NOISES, random_case


def dense_shares(function, features, cov, label, other):
    """From central differences of the margin, and the whole covariance."""
    steps = 1e-6 * np.eye(features.size).reshape(-1, *features.shape)
    changes = np.array([function(features + step) - function(features - step) for step in steps]) / 2e-6
    slope = changes[:, label] - changes[:, other]
    parts = (slope * (cov @ slope)).reshape(features.shape)
    return parts.sum(), parts.sum(axis=0) / parts.sum(), parts.sum(axis=1) / parts.sum()


def assert_split(found, expected, tolerance):
    assert found.variance == pytest.approx(expected[0], rel=tolerance)
    np.testing.assert_allclose(found.by_feature, expected[1], atol=tolerance)
    np.testing.assert_allclose(found.by_node, expected[2], atol=tolerance)


@pytest.mark.parametrize("noise", NOISES)
def test_a_linear_models_split_is_exact(noise):
    case = random_case(1, convolutions=1, noise=noise)
    for node in (2, 5):
        found = uamp.explain(*case.arguments, node)
        label, other = np.argsort(-case.logits(case.features)[node])[:2]
        assert (found.node, found.label, found.output, found.approximation) == (node, label, other, None)
        expected = dense_shares(
            lambda x, k=node: case.logits(x)[k], case.features, case.input_cov, label, other
        )
        assert_split(found, expected, 1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_under_weak_noise_a_model_with_branches_is_split_by_its_gradient(seed):
    branching = Branching(seed, noise="coupled")
    case = branching.case.with_noise_scaled(1e-6)
    model, graph, features, _ = branching.arguments
    found = uamp.explain(model, graph, features, case.noise, 3)
    expected = dense_shares(lambda x: model(graph, x)[3], features, case.input_cov, found.label, found.output)
    assert_split(found, expected, 1e-4)
    assert "mean slope" in found.approximation


def test_an_opaque_model_is_split_by_its_gradient():
    case = random_case(2, "tanh", noise="correlated")
    _, graph, features, noise = case.arguments
    found = uamp.explain(uamp.from_function(case.logits, graph), graph, features, noise, 4)
    expected = dense_shares(lambda x: case.logits(x)[4], features, case.input_cov, found.label, found.output)
    assert_split(found, expected, 1e-5)
    assert "tangent" in found.approximation


def test_a_unit_that_only_the_noise_turns_on_gets_its_share():
    graph, noise = uamp.Graph.from_edges([], 1), uamp.IndependentNoise(1.0)
    model = uamp.GCN.from_weights([(np.eye(2), None), (np.ones((2, 1)), None)])
    found = uamp.explain(model, graph, [[-0.1, 10.0]], noise, 0)
    slope = special.ndtr(-0.1)
    assert found.by_feature[0] == pytest.approx(slope**2 / (1 + slope**2), abs=0.07)


def test_flipped_bits_count_with_their_own_variances_and_a_regression_models_output_can_be_chosen():
    weight = np.array([[1.0, 2.0], [3.0, -1.0]])
    model = replace(uamp.GCN.from_weights([(weight, None)]), regression=True)
    found = uamp.explain(
        model, uamp.Graph.from_edges([], 1), [[0, 1]], uamp.FlipNoise(0.1, delete=0.5), 0, output=1
    )
    assert (found.label, found.variance) == (None, pytest.approx(4 * 0.09 + 0.25))
    assert found.to_frame().to_numpy().tolist() == [
        ["node", 0, pytest.approx(1)],
        ["feature", 0, pytest.approx(0.36 / 0.61)],
        ["feature", 1, pytest.approx(0.25 / 0.61)],
    ]


def test_without_noise_every_share_is_zero():
    found = uamp.explain(*random_case(0).arguments[:3], uamp.IndependentNoise(0), 1)
    assert (found.variance, found.by_feature.any(), found.by_node.any()) == (0, False, False)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"node": [1, 2]}, "one node"),
        ({"node": 99}, "99"),
        ({"nodes": [2]}, "not both"),
        ({"output": 99}, "must be one of"),
        ({"noise": uamp.EdgeNoise(0.1)}, "EdgeNoise"),
    ],
)
def test_bad_input_is_named(changes, message):
    *inputs, noise = random_case(0).arguments
    with pytest.raises(ValueError, match=message):
        uamp.explain(*inputs, **{"noise": noise, "node": 1} | changes)


@pytest.mark.parametrize("noise", NOISES)
def test_many_nodes_say_what_an_exact_measurement_would_remove(noise):
    case, nodes = random_case(1, convolutions=1, noise=noise), [5, 0, 2]
    found, cov, shape = uamp.explain(*case.arguments, nodes=nodes), case.input_cov, case.features.shape
    steps = np.eye(len(cov)).reshape(-1, *shape)
    changes = np.array([case.logits(step) - case.logits(0 * step) for step in steps])
    ranked = np.argsort(-case.logits(case.features)[nodes])
    slopes = (changes[:, nodes, ranked[:, 0]] - changes[:, nodes, ranked[:, 1]]).T
    variances = np.diag(slopes @ cov @ slopes.T)
    without = [slopes * (1 - step.ravel()) for step in steps]
    removed = variances - np.array([np.diag(each @ cov @ each.T) for each in without])

    assert (found.node.tolist(), found.variance) == (nodes, pytest.approx(variances.sum()))
    np.testing.assert_allclose(found.removable.ravel(), removed.sum(axis=1), atol=1e-10)
    shares = (slopes * (slopes @ cov)).sum(axis=0) / variances.sum()
    np.testing.assert_allclose(found.by_entry.ravel(), shares, atol=1e-10)
    best, each = found.measurements().iloc[0], found.per_node()
    assert (best.source, best.feature) == np.unravel_index(removed.sum(axis=1).argmax(), shape)
    assert best.share == pytest.approx(removed.sum(axis=1).max() / variances.sum())
    np.testing.assert_allclose(each[["variance", "removable"]].T, [variances, removed.max(axis=0)])
    np.testing.assert_array_equal(each.source * shape[1] + each.feature, removed.argmax(axis=0))


def test_a_measurement_whose_noise_cancels_another_is_not_worth_improving(monkeypatch):
    monkeypatch.setattr("uamp.moments.explanation.chunk_bytes", lambda: 1)  # One node at a time.
    model = replace(uamp.GCN.from_weights([(np.array([[3.0], [-1.0]]), None)]), regression=True)
    offset = uamp.SampledNoise(lambda rng: rng.choice([-1.0, 1.0], (2, 1)) * [[1, 1], [0, 0]])
    found = uamp.explain(model, uamp.Graph.from_edges([], 2), np.zeros((2, 2)), offset)
    np.testing.assert_allclose(found.removable, [[4 - 1, 4 - 9], [0, 0]], rtol=0.02)
    assert found.per_node()[["source", "feature"]].to_numpy().tolist() == [[0, 0], [-1, -1]]
    assert "2 nodes' outputs" in repr(found)


def test_a_measurement_is_named_by_its_input():
    model = uamp.load_model(Path(__file__).parents[1] / "formats/3/named.safetensors", regression=True)
    shapes = {name: each.shape_on(model.graph) for name, each in model.inputs.items()}
    *_, (name, shape) = shapes.items()
    std = np.zeros(shape)
    std[2, 0] = 0.1
    features = {name: np.ones(shape) for name, shape in shapes.items()}
    found = uamp.explain(model, model.graph, features, {name: uamp.IndependentNoise(std)})
    assert found.by_input == dict.fromkeys(shapes, 0) | {name: pytest.approx(1)}
    np.testing.assert_allclose(found.by_entry[name], std / 0.1)
    expected = [name, 2, 0, pytest.approx(found.variance), pytest.approx(1)]
    assert found.measurements().to_numpy().tolist() == [expected]
