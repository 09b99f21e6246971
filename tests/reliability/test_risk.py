from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import _closed_forms as known
import uamp
from oracle import NOISES, random_case
from uamp.reliability.risk import risk

tail = stats.norm.sf
UNIT = uamp.IndependentNoise(1.0)


def apart(nodes, weight=((1.0,),), **settings):
    """Each node's outputs are its own features times the weight."""
    model = replace(uamp.GCN.from_weights([(np.array(weight), None)]), **settings or {"regression": True})
    return model, uamp.Graph.from_edges([], nodes), np.zeros((nodes, len(weight)))


def assert_near(found, expected, most_error=0.1):
    assert np.all(found.standard_error < most_error * found.probability)
    assert np.all(np.abs(found.probability - expected) < 4 * found.standard_error)


@pytest.mark.parametrize("case", [known.plane, known.two_sides, known.hidden_way, known.five_ways])
def test_a_rare_risk_is_within_a_tenth_from_ten_thousand_runs(case):
    found = case().risk()
    assert_near(found, case().truth)
    assert (found.method[0], found.runs[0], found.any.low) == ("importance", 10_000, found.low[0])


@pytest.mark.slow
@pytest.mark.parametrize("case", [known.plane, known.two_sides])
def test_the_interval_covers_as_often_as_it_says(case):
    case = case()
    found = [case.risk(seed=seed, runs=2000, confidence=0.8).any for seed in range(100)]
    assert 68 <= sum(each.low <= case.truth <= each.high for each in found) <= 92  # Three deviations.


@pytest.mark.parametrize("case", [known.jump, known.sphere])
def test_where_no_shift_covers_the_failures_they_are_counted(case):
    found = case().risk(runs=3000)
    assert found.method[0] == "counting"
    assert found.low[0] <= case().truth <= found.high[0]


def test_a_small_region_at_a_peak_of_the_output_is_not_taken_for_a_remote_risk():
    """The output is minus the L1 distance to (1, 1), so only a square of the area 2e-4 fails."""
    model = known.network(np.hstack([np.eye(2), -np.eye(2)]), np.array([-1.0, -1, 1, 1]), -np.ones(4))
    case = known.Known(model, 2, -0.01, 2e-4 * stats.norm.pdf(1) ** 2)
    assert all(case.risk(seed=seed, runs=2000).high[0] > case.truth for seed in range(5))


def test_a_flat_margin_is_no_sign_of_a_remote_risk():
    """The output is relu(0.1 - sum(relu(1.5 - u))), so it fails at least where all six u pass 1.5."""
    layers = [(-np.eye(6), np.full(6, 1.5)), (-np.ones((6, 1)), np.array([0.1])), (np.eye(1), None)]
    case = known.Known(replace(uamp.GCN.from_weights(layers), regression=True), 6, 0.05, tail(1.5) ** 6)
    assert case.risk(runs=200).high[0] > case.truth


def test_noise_reaches_a_node_along_one_path_among_very_many():
    edges = [[i, j] for i in range(60) for j in range(i)] + [[k, k + 1] for k in range(59, 69)]
    graph, x = uamp.Graph.from_edges(edges + [edge[::-1] for edge in edges], 70), np.eye(70)[:, -1:]
    model = replace(uamp.SGC.from_weights(np.eye(1), hops=16), regression=True)
    found = risk(model, graph, 0 * x, uamp.IndependentNoise(x), above=model(graph, x), nodes=[59], runs=2000)
    assert_near(found, tail(1))


@pytest.mark.parametrize("noise", NOISES)
def test_a_linear_models_risk_is_a_gaussian_tail_under_singular_and_coupled_noise(noise):
    case, nodes = random_case(1, convolutions=1, noise=noise), [5, 2, 5]
    model, *rest = case.arguments
    mean, cov = case.moments("t1")
    std = np.sqrt(np.diag(cov)).reshape(mean.shape)
    below, above = np.full((2, *mean.shape), [[[-np.inf]], [[np.inf]]])
    below[:, 0], above[:, 0] = (mean - 4.5 * std)[:, 0], (mean + 4.6 * std)[:, 0]
    found = risk(replace(model, regression=True), *rest, below=below, above=above, nodes=nodes)
    assert_near(found, tail(4.5) + tail(4.6))
    alone = risk(replace(model, regression=True), *rest, below=below, above=above, nodes=[2])
    assert (found.nodes.tolist(), found.probability[1]) == (nodes, pytest.approx(alone.probability[0]))


@pytest.mark.parametrize("limits", [[4.5, 4.6, 4.7, 20], [1.0, 1.5, 4.5, 20], [2.5, 2.5, 2.5, 2.5]])
def test_independent_nodes_fail_together_as_the_product_says(limits):
    found = risk(*apart(4), UNIT, above=np.array(limits)[:, None])
    assert_near(found.any, 1 - np.prod(stats.norm.cdf(limits)))


def test_nodes_that_always_fail_together_are_not_added_up():
    graph = uamp.Graph.from_edges([[0, 1], [1, 0]], 2)
    found = risk(apart(2)[0], graph, np.zeros((2, 1)), UNIT, above=4.75 * 0.5**0.5)
    assert_near(found.any, tail(4.75))


def test_a_label_changes_to_either_of_two_classes():
    model, graph, _ = apart(1, np.eye(3), regression=False)
    found = risk(model, graph, [[0, -4.6, -4.7]], uamp.IndependentNoise([0, 1, 1]))
    assert_near(found, tail(4.6) + tail(4.7))


def test_each_label_of_a_multi_label_model_has_its_threshold():
    found = risk(*apart(1, np.eye(2), multilabel=True, threshold=(4.5, -4.4)), UNIT)
    assert_near(found, tail(4.5) + tail(4.4))


def test_a_network_agrees_with_plain_draws_through_the_oracle():
    case = random_case(3, convolutions=2)
    model, *rest = case.arguments
    drawn = case.logits(case.sample_inputs(100_000, seed=0))[:, :4]
    above = np.full((14, drawn.shape[2]), np.inf)
    above[:4, 0] = np.quantile(drawn[..., 0], 0.99, axis=0)
    found = risk(replace(model, regression=True), *rest, above=above, nodes=[1, 2, 3])
    assert set(found.method) == {"importance"}
    np.testing.assert_allclose(found.probability, 0.01, rtol=0.12)
    assert found.any.probability == pytest.approx(
        (drawn > above[:4])[:, 1:].any(axis=(1, 2)).mean(), rel=0.12
    )


def test_noise_on_one_named_input():
    model = uamp.load_model(Path(__file__).parents[1] / "formats/3/named.safetensors", regression=True)
    features = {name: np.ones(each.shape_on(model.graph)) for name, each in model.inputs.items()}
    name, outputs = list(features)[-1], model(model.graph, features)
    steps = 1e-7 * np.eye(features[name].size).reshape(-1, *features[name].shape)  # Too short to meet a bend.
    changes = [model(model.graph, features | {name: features[name] + step}) - outputs for step in steps]
    std = np.linalg.norm(changes, axis=0)
    above = np.where(np.arange(std.size).reshape(std.shape) == std.argmax(), outputs + 4.75 * std, np.inf)
    found = risk(model, model.graph, features, {name: uamp.IndependentNoise(1e-7)}, above=above)
    assert_near(found.any, tail(4.75))
    assert (found.method == "exact").sum() == len(above) - 1


@pytest.mark.parametrize(("noise", "expected"), [(uamp.UniformNoise(1), 0.1), (uamp.FlipNoise(0.2), 0.2)])
def test_noise_that_cannot_be_shifted_is_counted(noise, expected):
    found = risk(*apart(2), noise, above=0.8, runs=2000)
    assert set(found.method) == {"counting"}
    assert_near(found, expected)
    assert_near(found.any, 1 - (1 - expected) ** 2)


def test_missing_edges_are_counted():
    graph = uamp.Graph.from_edges([[0, 1], [1, 0]], 2)
    found = risk(apart(2)[0], graph, [[1.0], [0.0]], uamp.EdgeNoise(0.4), above=0.9, nodes=[0], runs=400)
    assert_near(found, 0.4)


def test_a_risk_too_small_to_resolve_gets_an_upper_end():
    remote, unseen = (risk(*apart(2), noise, above=30) for noise in (UNIT, uamp.LaplaceNoise(1)))
    assert (remote.high.tolist(), remote.any.high, remote.any.resolved) == ([1e-12] * 2, 2e-12, False)
    assert remote.plain_high == pytest.approx(1 - 0.025 ** (1 / 1000))
    assert unseen.probability == pytest.approx(1 - 0.025 ** (1 / 10_000))
    assert not unseen.resolved.any()
    assert "too small to resolve, below 0.00037" in repr(unseen)


def test_only_a_node_that_the_noise_cannot_reach_gets_an_exact_answer():
    model, graph, _ = apart(3)
    found = risk(model, graph, [[0], [9], [9]], uamp.IndependentNoise([[0], [0], [1]]), above=1)
    assert found.method.tolist() == ["exact", "exact", "counting"]
    assert (found.probability.tolist(), found.any.low, found.high[0]) == ([0, 1, 1], 1, 0)
    assert "exactly 0" in repr(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"below": 1, "above": -1}, "wrong order"),
        ({}, "give limits"),
        ({"above": 1, "confidence": 95}, "confidence must"),
        ({"above": 1, "runs": 5}, "runs must"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        risk(*apart(1), UNIT, **options)
