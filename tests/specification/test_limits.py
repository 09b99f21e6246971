"""Radii, attacks and flips against limits and thresholds. A linear model has closed forms for all."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import uamp
from oracle import random_case

GRAPH, QUIET = uamp.Graph.from_edges([], 3), uamp.IndependentNoise(0)
WEIGHT, POINTS = np.array([[3.0, 0], [4, 2]]), np.array([[1.0, 0], [1, 2], [-1, 0.5]])
OUTPUTS, LENGTHS = POINTS @ WEIGHT, np.array([5, 2])  # [[3, 0], [11, 4], [-1, 1]]
LINEAR = uamp.GCN.from_weights([(WEIGHT, None)])
VALUES, LABELS = replace(LINEAR, regression=True), replace(LINEAR, multilabel=True, threshold=(2, 3))
LIMITS = {"below": [1, -np.inf], "above": [12, 5]}


@pytest.mark.parametrize(("norm", "slope"), [(1, 4), (2, 5), (np.inf, 7)])
def test_the_radius_is_the_distance_to_the_nearest_limit_and_0_beyond_it(norm, slope):
    expected = [2 / slope, 1 / slope, 0]
    proved = uamp.certify(VALUES, GRAPH, POINTS, QUIET, method=uamp.Linear(norm=norm), **LIMITS)
    assert proved.radius == pytest.approx(expected)
    assert proved.to_frame().to_dict("list").keys() == {"node", "holds", "radius"}
    assert proved.holds.tolist() == [True, True, False]
    for model in (VALUES, uamp.from_function(lambda x: x @ WEIGHT, GRAPH, regression=True)):
        found = uamp.attack(model, GRAPH, POINTS, norm=norm, **LIMITS)
        assert found.radius == pytest.approx(expected, rel=1e-3)
        assert (found.output.tolist(), found.value) == ([0, 0, 0], pytest.approx([1, 12, -1], rel=1e-3))
        assert ((POINTS + found.perturbation(1)) @ WEIGHT)[1, 0] > 12
        assert not found.perturbation(2).any()


def test_noise_takes_its_quantile_off_the_radius_and_off_the_ceiling():
    problem, noise = (VALUES, GRAPH, POINTS), uamp.IndependentNoise(0.1)
    limit = {"below": [[1, -np.inf], [-np.inf, -np.inf], [-1.1, -np.inf]]}
    expected = [2 / 5 - 0.1 * stats.norm.ppf(0.95), np.inf, 0]
    assert uamp.certify(*problem, noise, **limit).radius == pytest.approx(expected)
    ceiling = uamp.attack(*problem, noise=noise, **limit)
    assert ceiling.interval[0, 0] < expected[0] < ceiling.interval[0, 1]
    assert (ceiling.radius[1:].tolist(), ceiling.output.tolist()) == ([np.inf, 0], [0, -1, 0])


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_no_attack_on_a_network_is_shorter_than_a_proof(task):
    case = random_case(3, nodes=6)
    model, graph, features, _ = case.arguments
    outputs = case.logits(features)
    if task == "regression":
        limits = {"below": outputs - 0.1, "above": np.where(outputs > 0, outputs + 0.05, np.inf)}
        model, low, high = replace(model, regression=True), *limits.values()
    else:
        threshold, limits = outputs.mean(axis=0), {}
        model = replace(model, multilabel=True, threshold=tuple(threshold))
        low, high = (
            np.where(side * (outputs - threshold) > 0, threshold, -side * np.inf) for side in (1, -1)
        )
    linear, quadratic = (
        uamp.certify(model, graph, features, QUIET, method=name, **limits) for name in ("linear", "quadratic")
    )
    found = uamp.attack(model, graph, features, **limits)
    assert (linear.radius > 0).all()
    assert (linear.radius <= quadratic.radius).all()
    assert (quadratic.radius <= found.radius).all()
    assert np.median(quadratic.radius / found.radius) > 0.8
    for node in np.flatnonzero(np.isfinite(found.radius)):
        moved = case.logits(features + found.perturbation(node))
        assert ((moved < low) | (moved > high))[node, found.output[node]]


def test_each_of_several_labels_has_its_own_risk_and_all_share_a_radius():
    noise, margins = uamp.IndependentNoise(0.5), np.abs(OUTPUTS - [2, 3])
    expected = stats.norm.sf(margins / (0.5 * LENGTHS)).ravel()
    proved = uamp.certify(LABELS, GRAPH, POINTS, QUIET)
    assert proved.label.tolist() == [[1, 0], [1, 1], [0, 0]]
    assert proved.radius == pytest.approx((margins / LENGTHS).min(axis=1))
    found = uamp.attack(LABELS, GRAPH, POINTS)
    assert found.new_label.tolist() == [[0, 0], [1, 0], [1, 0]]
    assert list(found.to_frame()) == ["node", "label_0", "label_1", "radius", "output", "value"]
    exact = uamp.propagate(LABELS, GRAPH, POINTS, noise)
    table = uamp.node_table(LABELS, GRAPH, POINTS, exact, proved)
    assert table["flip_probability"].to_numpy() == pytest.approx(expected)
    assert table["radius"].tolist() == proved.radius.repeat(2).tolist()
    for model in (LABELS, uamp.from_function(lambda x: x @ WEIGHT, GRAPH, multilabel=True, threshold=[2, 3])):
        moments = uamp.propagate(model, GRAPH, POINTS, noise, method="t1")
        table = uamp.node_table(model, GRAPH, POINTS, moments, draws=1000)
        assert table["flip_probability"].to_numpy() == pytest.approx(expected, abs=0.05)
    with pytest.raises(uamp.UampError, match="another model"):
        uamp.node_table(replace(LABELS, threshold=(2, 3.5)), GRAPH, POINTS, exact, proved)


def test_all_that_reads_one_label_follows_its_threshold():
    model = replace(uamp.GCN.from_weights([(WEIGHT[:, :1], None)]), threshold=(4,))
    shifted, noise = uamp.GCN.from_weights([(WEIGHT[:, :1], [-4])]), uamp.IndependentNoise(0.3)

    def results(model):
        problem = model, GRAPH, POINTS
        moments = [uamp.propagate(*problem, noise, method=name) for name in ("auto", "t1")]
        return [
            *(uamp.certify(*problem, QUIET, method=name).radius for name in ("linear", "node-lipschitz")),
            *(
                uamp.node_table(*problem, each)[["label", "margin_mean", "flip_probability"]]
                for each in moments
            ),
            uamp.attack(*problem).radius,
            uamp.smooth(*problem, sigma=0.3, draws=200).radius,
            uamp.failure_probability(*problem, noise),
            uamp.holdout_bound(*problem, noise, [0, 1, 0], held_out=[0, 1], test=[2], draws=200).bound,
        ]

    assert uamp.certify(model, GRAPH, POINTS, QUIET).radius == pytest.approx([1 / 5, 7 / 5, 1])
    for ours, expected in zip(results(model), results(shifted), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-4)


@pytest.mark.parametrize(("model", "message"), [(VALUES, "`below=` and `above=`"), (LABELS, "multi-label")])
def test_all_that_needs_one_label_refuses_other_models(model, message):
    problem, noise = (model, GRAPH, POINTS), uamp.IndependentNoise(0.3)
    for call in (
        lambda: uamp.smooth(*problem, sigma=1),
        lambda: uamp.certify(*problem, noise, method="theorem1"),
        lambda: uamp.failure_probability(*problem, noise),
        lambda: uamp.holdout_bound(*problem, noise, [0, 1, 0], held_out=[0, 1], test=[2]),
    ):
        with pytest.raises(uamp.UampError, match=message):
            call()
