import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import uamp
from oracle import random_case
from uamp.noise.kinds import RelativeNoise
from uamp.reliability.calibration import calibrate
from uamp.reliability.calibration_files import load_calibration

FORMATS = Path(__file__).parents[1] / "formats"


def identity(width=1, **task):
    return replace(uamp.GCN.from_weights([(np.eye(width), None)]), **task)


def apart(nodes):
    return uamp.Graph.from_edges([], nodes)


VALUES = identity(regression=True)


def test_the_half_width_is_the_conformal_order_statistic():
    truth = np.append(np.random.default_rng(0).permutation(19) + 1.0, np.nan)
    for coverage, rank in (0.9, 18), (0.95, 19), (0.51, 11):
        found = calibrate(VALUES, apart(20), np.zeros((20, 1)), truth, coverage=coverage)
        interval = found.predict(apart(2), [[0.5], [1.0]], nodes=[1])
        assert interval.to_frame().to_numpy().tolist() == [[1, 1, 1 - rank, 1 + rank]]


def test_each_node_of_the_scenarios_has_its_own_quantile():
    truth = np.arange(1.0, 20)[:, None] * [1, np.nan, 100]
    truth[9:, 2] = np.nan
    known = calibrate(VALUES, [apart(3)] * 19, np.zeros((3, 1)), truth)
    found = known.predict(apart(3), np.zeros((3, 1)))
    assert (found.nodes.tolist(), found.high.ravel().tolist(), known.count) == ([0, 2], [18, 900], 9)
    assert "The new scenario must be exchangeable" in repr(found)
    with pytest.raises(ValueError, match="node 1 was not calibrated"):
        known.predict(apart(3), np.zeros((3, 1)), nodes=[1])
    with pytest.raises(ValueError, match="needs 3 of them, not 4"):
        known.predict(apart(4), np.zeros((4, 1)))


@pytest.mark.slow
def test_intervals_follow_the_noise_that_the_seen_features_have():
    rng, graph = np.random.default_rng(0), apart(4000)
    x = rng.choice([1.0, 30.0], (4000, 1))
    truth = x + 0.1 * rng.normal(size=x.shape)
    known = calibrate(VALUES, graph, x, truth, RelativeNoise(0.05), nodes=np.arange(500))
    found = known.predict(graph, x * (1 + 0.05 * rng.normal(size=x.shape)))
    for size in 1, 30:
        assert ((found.low <= truth) & (truth <= found.high))[x == size].mean() == pytest.approx(
            0.9, abs=0.06
        )
        width = 2 * stats.norm.isf(0.05) * np.hypot(0.1, 0.05 * size)
        assert (found.high - found.low)[x == size].mean() == pytest.approx(width, rel=0.15)


@pytest.mark.slow
def test_noise_that_all_nodes_share_is_drawn_anew_for_each():
    """From one draw, every residual would be the size of that draw."""
    offset, x = uamp.SampledNoise(lambda rng: np.full((200, 1), rng.uniform(-1, 1))), np.zeros((200, 1))
    for seed in range(2):
        found = calibrate(VALUES, apart(200), x, x, offset, seed=seed).predict(apart(200), x)
        assert found.high.mean() == pytest.approx(0.9, abs=0.09)


@pytest.mark.slow
def test_features_that_have_their_noise_do_not_get_it_again():
    x, noise = np.random.default_rng(0).normal(size=(300, 8, 1)), uamp.IndependentNoise(1.0)
    found = calibrate(VALUES, apart(8), x, 0 * x, noise, already_noisy=True).predict(apart(8), 0 * x[0])
    assert found.high.mean() == pytest.approx(stats.norm.isf(0.05), rel=0.08)


@pytest.mark.parametrize("task", [{}, {"multilabel": True, "threshold": (0.5,)}])
@pytest.mark.parametrize("sharpness", [1, 1000])
def test_sets_cover_under_noise_even_where_the_model_is_far_too_confident(task, sharpness):
    rng, graph = np.random.default_rng(0), apart(5000)
    x = rng.normal(size=(5000, 3))
    hidden = x + rng.gumbel(size=x.shape) / 2
    truth = (hidden > 0.5).astype(int) if task else hidden.argmax(axis=1)
    problem = identity(3, **task), graph, sharpness * x, truth, uamp.IndependentNoise(sharpness)
    found = calibrate(*problem, nodes=np.arange(600)).predict(
        graph, sharpness * (x + rng.normal(size=x.shape))
    )
    assert np.take_along_axis(found.sets, truth[..., None], -1).mean() == pytest.approx(0.9, abs=0.04)
    assert found.to_frame().shape == (5000, 7 if task else 5)


def test_a_right_models_sets_cover_at_a_sure_node_and_at_an_unsure_one_over_scenarios():
    rng, graph, logits = np.random.default_rng(0), apart(2), np.array([[4.0], [0.2]])
    truth = (rng.random((400, 2)) < special.expit(logits.T)).astype(int)
    known = calibrate(identity(), graph, [logits] * 400, truth, coverage=0.7)
    sets = np.mean([known.predict(graph, logits + 1e-9 * k).sets for k in range(400)], axis=0)
    covered = (sets * special.expit(logits * [-1, 1])).sum(axis=1)
    np.testing.assert_allclose(covered, 0.7, atol=0.1)


def test_missing_edges_widen_the_interval():
    graph, x = uamp.Graph.from_edges([[0, 1], [1, 0]], 2), np.tile([[1.0], [0.0]], (30, 1, 1))
    found = calibrate(VALUES, graph, x, np.full((30, 2), 0.5), uamp.EdgeNoise(0.5)).predict(graph, x[0])
    np.testing.assert_allclose([found.low, found.high], [[[0], [0]], [[1], [1]]], atol=1e-12)


def test_named_nodes_may_come_in_any_order(tmp_path):
    names, edges, rng = np.array(list("abcd"), object), np.array([[0, 1], [1, 2]]), np.random.default_rng(0)
    x, noise = rng.normal(size=(13, 4, 1)), uamp.IndependentNoise([[0], [0.1], [1], [10]])
    truth, orders = (
        x[..., 0] * [1, 5, np.nan, 25],
        [np.arange(4), *(rng.permutation(4) for _ in range(11)), [2, 3, 1, 0]],
    )
    graphs = [
        replace(uamp.Graph.from_edges(np.argsort(order)[edges], 4), names=names[order]) for order in orders
    ]
    moved = [[each[order] for each, order in zip(part, orders, strict=True)] for part in (x, truth)]
    calibrate(VALUES, graphs, *moved, noise).save(tmp_path / "known.npz")
    known = load_calibration(tmp_path / "known.npz", VALUES)
    found = known.predict(graphs[-1], moved[0][-1])
    expected = calibrate(VALUES, graphs[0], x, truth, noise).predict(graphs[0], x[-1], nodes=["a", "b", "d"])
    assert graphs[-1].names[found.nodes].tolist() == ["d", "b", "a"]
    np.testing.assert_allclose(found.high, expected.high[::-1], rtol=1e-6)
    with pytest.raises(ValueError, match="same names, and this one lacks 'c'"):
        known.predict(replace(graphs[0], names=np.array(list("abxd"), object)), x[0])


def named_scenarios():
    model, rng = uamp.load_model(FORMATS / "3/named.safetensors", regression=True), np.random.default_rng(0)
    (first, one), (second, other), *_ = shapes = [
        (k, v.shape_on(model.graph)) for k, v in model.inputs.items()
    ]
    shared = {name: np.ones(shape) for name, shape in shapes}
    x = rng.normal(size=(20, *one))
    truth = [model(model.graph, shared | {first: each}) + 0.1 * rng.normal() for each in x]
    noise = {first: RelativeNoise(0.1), second: uamp.UniformNoise(np.full(other, 0.1))}
    return model, shared | {first: x}, [shared | {first: each} for each in x], truth, noise


def test_a_stack_and_a_list_of_named_inputs_agree_and_can_be_saved(tmp_path):
    model, stacked, listed, truth, noise = named_scenarios()
    known, same = (calibrate(model, model.graph, x, truth, noise) for x in (stacked, listed))
    known.save(path := tmp_path / "known.npz")
    expected = known.predict(model.graph, listed[0])
    for other in same, load_calibration(path, named_scenarios()[0]):
        assert repr(other) == repr(known)
        np.testing.assert_array_equal(other.predict(model.graph, listed[0]).high, expected.high)
    with np.load(path) as stored:
        assert json.loads(str(stored["record"]))["format_version"] == 1
        assert stored["quantile"].shape == expected.high.shape


def test_a_saved_calibration_takes_its_own_model_in_any_wrapping_and_no_other(tmp_path):
    case = random_case(0)
    model, graph, x, noise = case.arguments
    known = calibrate(model, graph, x, model(graph, x).argmax(axis=1), noise)
    known.save(path := tmp_path / "known.npz")
    loaded = load_calibration(path, uamp.from_function(case.logits, graph, regression=False))
    np.testing.assert_array_equal(loaded.predict(graph, x).sets, known.predict(graph, x).sets)
    nudged = uamp.GCN.from_weights([(1.0001 * weight, bias) for weight, bias in case.layers])
    for other in nudged, replace(model, regression=True), identity(17):
        with pytest.raises(ValueError, match="another model"):
            load_calibration(path, other)
    with pytest.raises(ValueError, match="not a calibration"):
        load_calibration(FORMATS / "1/results/club/noise.npz", model)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes": range(8)}, "at least 9 held-out nodes with a known truth, and there are 8"),
        ({"coverage": 0.99}, "at least 99 held-out nodes"),
        ({"truth": np.full(12, -1)}, "and there are 0"),
        ({"features": np.zeros((8, 12, 2)), "truth": np.zeros((8, 12))}, "9 held-out scenarios.*are 8"),
        ({"truth": np.zeros((3, 12))}, r"shape \(nodes\), here \(12,\)"),
        ({"truth": np.full(12, 0.5)}, "classes from 0 to 1"),
        ({"coverage": 90}, "coverage must"),
        ({"noise": 0.1}, "noise must"),
        ({"graph": [apart(12)] * 2, "features": np.zeros((3, 12, 2))}, "as many scenarios"),
    ],
)
def test_bad_input_is_named(changes, message):
    given = {"graph": apart(12), "features": np.zeros((12, 2)), "truth": np.zeros(12)}
    with pytest.raises(ValueError, match=message):
        calibrate(identity(2), **given | changes)
