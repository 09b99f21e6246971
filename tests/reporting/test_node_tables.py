from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import uamp
from oracle import random_case

ALONE = uamp.Graph.from_edges([], 1)


def linear_problem(classes, std):
    """Its logits are exactly Gaussian."""
    case = random_case(0)
    _, graph, features, _ = case.arguments
    weight = np.random.default_rng(classes).normal(size=(features.shape[1], classes))
    model = uamp.GCN.from_weights([(weight, np.arange(classes) / 9)])
    moments = uamp.propagate(model, graph, features, uamp.IndependentNoise(std))
    logits = case.operator @ features @ weight + np.arange(classes) / 9
    cov = std**2 * np.sum(case.operator**2, axis=1)[:, None, None] * (weight.T @ weight)
    return uamp.node_table(model, graph, features, moments), logits, cov


def test_with_two_classes_every_column_has_its_closed_form():
    table, logits, cov = linear_problem(2, 0.4)
    margin, std = np.abs(logits @ [1, -1]), np.sqrt(cov @ [1, -1] @ [1, -1])
    assert table["label"].tolist() == logits.argmax(axis=1).tolist() == (1 - table["runner_up"]).tolist()
    columns = table[["margin", "margin_mean", "margin_std", "flip_probability"]]
    np.testing.assert_allclose(columns.T, [margin, margin, std, special.ndtr(-margin / std)], rtol=1e-9)


def test_the_flip_probability_counts_every_other_class_once():
    table, logits, cov = linear_problem(4, 0.8)
    assert table["runner_up"].tolist() == logits.argsort(axis=1)[:, -2].tolist()
    for row, label in enumerate(logits.argmax(axis=1)):
        lead = np.delete(np.eye(4) - np.eye(4)[label], label, axis=0)
        behind = stats.multivariate_normal(lead @ logits[row], lead @ cov[row] @ lead.T, True, seed=0)
        assert table["flip_probability"][row] == pytest.approx(1 - behind.cdf(np.zeros(3)), abs=0.02)


def test_without_noise_no_label_flips_even_in_a_tie():
    graph, model = uamp.Graph.from_edges([], 2), uamp.GCN.from_weights([(np.eye(3), None)])
    features = [[1, 1, 0], [0, 0, 2]]
    table = uamp.node_table(
        model, graph, features, uamp.propagate(model, graph, features, uamp.IndependentNoise(0))
    )
    assert table[["margin", "margin_std", "flip_probability"]].to_numpy().tolist() == [[0, 0, 0], [2, 0, 0]]


@pytest.mark.parametrize("method", ["auto", "sampling", "t1"])
@pytest.mark.parametrize(
    "model", [uamp.GCN.from_weights([(np.eye(1), [-0.2])]), uamp.from_function(lambda x: x - 0.2, ALONE)]
)
def test_one_bit_that_decides_the_label_flips_it_as_often_as_itself(model, method):
    moments = uamp.propagate(model, ALONE, [[0]], uamp.FlipNoise(0.02), method=method)
    row = uamp.node_table(model, ALONE, [[0]], moments).iloc[0]
    assert 0.005 < row["flip_low"] < 0.02 < row["flip_high"] < 0.04


def test_a_dropped_edge_flips_a_label_as_often_as_it_is_dropped():
    problem = uamp.GCN.from_weights([(np.eye(1), None)]), uamp.Graph.from_edges([[0, 1]], 2), [[9], [-1]]
    moments = uamp.propagate(*problem, uamp.EdgeNoise(0.3), method=uamp.Sampling(draws=2))
    row = uamp.node_table(*problem, moments, draws=500).iloc[1]
    assert row["flip_probability"] == pytest.approx(0.3, abs=3 * np.sqrt(0.3 * 0.7 / 500))


def test_the_intervals_keep_their_confidence_although_only_open_nodes_get_more_draws():
    true = np.repeat([0.001, 0.015, 0.03, 0.04, 0.3], 200)
    problem = (
        uamp.GCN.from_weights([(np.eye(1), [-0.5])]),
        uamp.Graph.from_edges([], 1000),
        np.zeros((1000, 1)),
    )
    table = uamp.node_table(*problem, uamp.propagate(*problem, uamp.FlipNoise(true[:, None])))
    assert ((table["flip_low"] <= true) & (true <= table["flip_high"])).groupby(true).mean().min() >= 0.95
    assert table["flip_draws"].groupby(true).median()[[0.001, 0.03, 0.3]].tolist() == [500, 2000, 8000]


def test_the_results_of_another_model_graph_or_features_are_refused(tmp_path):
    model, graph, features, noise = random_case(3).arguments
    features = features.copy()
    own = uamp.propagate(model, graph, features, noise), uamp.certify(model, graph, features, noise)
    doubled = uamp.GCN(tuple(replace(layer, weight=2 * layer.weight) for layer in model.layers))
    fewer = uamp.Graph.from_edges(graph.edges[3:], graph.num_nodes, graph.weights[3:])
    for other in [(doubled, graph, features), (model, fewer, features), (model, graph, features + 1e-4)]:
        with pytest.raises(ValueError, match="the moments belong to another"):
            uamp.node_table(*other, *own)
        for certificate in (uamp.certify(*other, noise), uamp.smooth(*other, sigma=1, draws=10)):
            with pytest.raises(ValueError, match="the certificate belongs to another"):
                uamp.node_table(model, graph, features, own[0], certificate)
    with pytest.raises(ValueError, match="the same nodes"):
        uamp.node_table(
            model, graph, features, own[0], uamp.certify(model, graph, features, noise, nodes=[2])
        )
    uamp.save_model(model, tmp_path / "copy.safetensors")
    turned = uamp.Graph.from_edges(graph.edges[::-1], graph.num_nodes, graph.weights[::-1])
    table = uamp.node_table(uamp.load_model(tmp_path / "copy.safetensors"), turned, features.tolist(), *own)
    assert table["radius"].tolist() == own[1].radius.tolist()
    features[0] += 1
    with pytest.raises(ValueError, match="the moments belong to another"):
        uamp.node_table(model, graph, features, *own)


def test_models_that_agree_only_at_the_features_are_told_apart():
    first, second = (uamp.GCN.from_weights([([[slope]], [1])]) for slope in (1, 5))
    with pytest.raises(ValueError, match="the moments belong to another"):
        uamp.node_table(second, ALONE, [[0]], uamp.propagate(first, ALONE, [[0]], uamp.IndependentNoise(1)))


def test_costly_draws_go_only_to_the_nodes_near_the_threshold(monkeypatch):
    monkeypatch.setattr("uamp.reporting.flips.ROUND_COST", 500)
    monkeypatch.setattr("uamp.reporting.flips._cost", lambda field: len(field.nodes) / 300)
    true = np.repeat([1e-4, 0.05, 0.5], 200)
    problem = uamp.GCN.from_weights([(np.eye(1), [-0.5])]), uamp.Graph.from_edges([], 600), np.zeros((600, 1))
    table = uamp.node_table(*problem, uamp.propagate(*problem, uamp.FlipNoise(true[:, None])))
    assert ((table["flip_low"] <= true) & (true <= table["flip_high"])).groupby(true).mean().min() >= 0.95
    assert table["flip_draws"].groupby(true).median().tolist() == [125, 500, 125]
