import numpy as np
import pytest
from scipy import special, stats

import uamp
from oracle import random_case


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
        assert table["flip_probability"][row] == pytest.approx(1 - behind.cdf(np.zeros(3)), abs=0.015)


def test_without_noise_no_label_flips_even_in_a_tie():
    graph, model = uamp.Graph.from_edges([], 2), uamp.GCN.from_weights([(np.eye(3), None)])
    features = [[1, 1, 0], [0, 0, 2]]
    table = uamp.node_table(
        model, graph, features, uamp.propagate(model, graph, features, uamp.IndependentNoise(0))
    )
    assert table[["margin", "margin_std", "flip_probability"]].to_numpy().tolist() == [[0, 0, 0], [2, 0, 0]]


def test_a_row_does_not_depend_on_the_other_nodes_and_needs_its_own_radius():
    arguments = random_case(3).arguments
    whole, some = (uamp.propagate(*arguments, nodes=nodes) for nodes in (None, [5, 2]))
    expected, table = (
        uamp.node_table(*arguments[:3], whole).loc[[5, 2]],
        uamp.node_table(*arguments[:3], some),
    )
    np.testing.assert_allclose(table.select_dtypes("number"), expected.select_dtypes("number"), atol=1e-12)
    with pytest.raises(ValueError, match="the same nodes"):
        uamp.node_table(*arguments[:3], some, uamp.certify(*arguments, nodes=[2, 5]))
