from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

import uamp
from uamp import edge_radius
from uamp._util.deadline import OutOfTime, deadline

NODES = 9


def undirected(pairs, weights=None, nodes=NODES):
    pairs = np.reshape(pairs, (-1, 2))
    weights = None if weights is None else np.tile(weights, 2)
    return uamp.Graph.from_edges(np.vstack([pairs, pairs[:, ::-1]]), nodes, weights)


def example(seed, activation="relu", **settings):
    """A regression with one output, its features, 11 edges and 3 candidates."""
    rng = np.random.default_rng(seed)
    layers = [(rng.normal(size=shape), rng.normal(size=shape[1])) for shape in [(3, 6), (6, 1)]]
    model = replace(uamp.GCN.from_weights(layers, activation), regression=True, **settings)
    pairs = rng.permutation([*combinations(range(NODES), 2)])[:14]
    return model, rng.normal(size=(NODES, 3)), pairs, np.append(rng.uniform(0.1, 3, 11), np.ones(3))


def dense_outputs(model, x, pairs, weights, sets):
    """(sets, *draws, nodes), by dense matrices."""
    present = (np.arange(len(pairs)) < 11) ^ np.array([np.isin(np.arange(len(pairs)), each) for each in sets])
    matrix = np.zeros((len(sets), NODES, NODES))
    matrix[:, *pairs.T] = present * weights
    matrix += matrix.mT + np.eye(NODES) * (model.normalize and model.self_loops)
    if model.normalize:
        scale = np.where(matrix.any(axis=2), matrix.sum(axis=2), np.inf) ** -0.5
        matrix *= scale[:, None] * scale[..., None]
    matrix, (first, second) = matrix.reshape(len(sets), *[1] * (x.ndim - 2), NODES, NODES), model.layers
    return (matrix @ first.activation.function(matrix @ (x @ first.weight) + first.bias) @ second.weight)[
        ..., 0
    ] + second.bias


def sets_of(numbers, budget):
    return [each for count in range(budget + 1) for each in combinations(numbers, count)]


@pytest.mark.parametrize(
    ("seed", "activation", "settings"),
    [(0, "relu", {}), (1, "gelu", {}), (2, "tanh", {"self_loops": False}), (3, "relu", {"normalize": False})],
)
def test_a_limit_is_proved_exactly_up_to_the_worst_allowed_set(seed, activation, settings):
    model, x, pairs, weights = example(seed, activation, **settings)
    room = np.random.default_rng(seed).integers(1, 4, NODES)
    sets = [
        each
        for each in sets_of(range(1, 14), 3)
        if (np.bincount(pairs[[*each]].ravel(), minlength=NODES) <= room).all()
    ]
    most, graph = (
        dense_outputs(model, x, pairs, weights, sets).max(axis=0),
        undirected(pairs[:11], weights[:11]),
    )
    attacker = {"candidates": pairs[11:, ::-1], "protected": pairs[:1, ::-1], "per_node": room, "budget": 3}
    assert (edge_radius(model, graph, x, above=most + 1e-8, **attacker).radius == 3).all()
    assert (edge_radius(model, graph, x, above=most - 1e-9, **attacker).radius < 3).all()


def test_past_its_work_a_node_keeps_a_true_lower_end_and_an_attack():
    model, x, pairs, weights = example(4)
    sets = sets_of(range(11), 4)
    outputs, graph = dense_outputs(model, x, pairs, weights, sets), undirected(pairs[:11], weights[:11])
    limit = 0.9 * outputs.min(axis=0) + 0.1 * outputs[0] - 1e-3
    fewest = np.where(outputs < limit, np.array([*map(len, sets)])[:, None], np.inf).min(axis=0)
    whole, cut = (edge_radius(model, graph, x, below=limit, budget=4, work=work) for work in (1e8, 1e3))
    assert whole.exact.all()
    assert not cut.exact.all()
    np.testing.assert_array_equal(whole.attack, fewest)
    assert (cut.radius < fewest).all()
    assert (fewest <= cut.attack).all()
    assert np.isfinite(cut.attack[~cut.exact]).any()
    alone = edge_radius(model, graph, x, below=limit, budget=4, work=1e3, nodes=[7, 2])
    assert alone.to_frame().equals(cut.to_frame().iloc[[7, 2]].reset_index(drop=True))


@pytest.mark.parametrize("noise", [uamp.IndependentNoise(0.03), uamp.UniformNoise(0.05)])
def test_under_noise_the_worst_set_for_each_draw_breaks_a_proved_limit_rarely(noise):
    model, x, pairs, weights = example(5)
    rng, graph = np.random.default_rng(0), undirected(pairs[:11], weights[:11])
    shape = 400, *x.shape
    draws = (
        rng.normal(0, 0.03, shape)
        if isinstance(noise, uamp.IndependentNoise)
        else rng.uniform(-0.05, 0.05, shape)
    )
    worst = dense_outputs(model, x + draws, pairs, weights, sets_of(range(11), 2)).min(axis=0)
    centre, spread = np.quantile(worst, 0.1, axis=0), worst.std(axis=0)
    options = {"budget": 2, "noise": noise, "delta": 0.05}
    assert (edge_radius(model, graph, x, below=centre, **options).radius < 2).all()
    assert (edge_radius(model, graph, x, below=centre - 10 * spread, **options).radius == 2).all()


def test_the_noise_costs_one_graph_what_its_share_of_delta_says():
    model = replace(uamp.SGC.from_weights([[3.0], [4.0]], hops=1), regression=True)
    reach, problem = 5 * 0.1 * stats.norm.isf(0.05 / 2), (model, undirected([], nodes=1), np.zeros((1, 2)))
    radii = [
        edge_radius(*problem, below=-reach * each, noise=uamp.IndependentNoise(0.1)).radius
        for each in (0.999, 1.001)
    ]
    assert np.ravel(radii).tolist() == [-1, 5]


def star():
    """The hub is of class 0, and its three leaves of class 1 outvote it until two are gone."""
    graph = replace(undirected([[0, 1], [0, 2], [0, 3]], nodes=5), names=np.array([*"habcz"], object))
    x = np.array([[0, 0], [-0.2, 1], [-0.3, 1], [-0.1, 1], [9, 0]]) + np.eye(5, 2) * [2.2, 0]
    return uamp.SGC.from_weights(np.eye(2), hops=1), graph, x


def test_the_result_names_the_edges_that_change_a_label():
    result = edge_radius(*star(), protected=[["c", "h"]], nodes=["h"])
    assert (result.label, result.radius, result.attack) == (1, 1, 2)
    assert sorted(result.changes("h").tolist()) == [[0, 1], [0, 2]]
    assert edge_radius(*star(), per_node=1, nodes=["h"]).radius == 5
    assert edge_radius(*star(), protected=np.arange(6) < 2, nodes=["h"]).changes(0).shape == (0, 2)
    assert "add h - z" in repr(edge_radius(*star(), candidates=[["z", "h"]], nodes=["h"]))
    one_way = edge_radius(*star(), directed=True, nodes=["h"])
    assert one_way.changes("h")[:, 1].tolist() == [0, 0]


def test_a_multi_label_model_is_broken_once_any_output_crosses_its_threshold():
    model, graph, x = star()
    # The hub's second output is n / sqrt(2 n + 2) with n leaves: 1.06, 0.82, 0.5 and 0.
    results = [
        edge_radius(replace(model, multilabel=True, threshold=(-9, each)), graph, x, nodes=[0])
        for each in (0.9, 0.6, 0.1, -0.1)
    ]
    assert [(each.radius[0], each.attack[0]) for each in results] == [(0, 1), (1, 2), (2, 3), (5, np.inf)]


def test_a_limit_that_is_broken_from_the_start_takes_no_change():
    model, graph, x = star()
    result = edge_radius(replace(model, regression=True), graph, x, above=8, nodes=["z", "a"])
    assert (result.radius.tolist(), result.attack.tolist(), result.label) == ([-1, 5], [0, np.inf], None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidates": [[1, 0]]}, r"candidate \(a, h\) is already an edge"),
        ({"candidates": [[1, 5]]}, "node 5, which does not exist"),
        ({"candidates": [["a", "q"]]}, "no node named 'q'"),
        ({"candidates": [[1, 1]]}, "self-loop"),
        ({"candidates": [[1, 2, 3], [2, 3, 4]]}, r"shape \(k, 2\)"),
        ({"candidates": [[1, 2], [2]]}, "list of pairs"),
        ({"protected": [[1, 2]]}, "is not an edge"),
        ({"protected": [True, False]}, "6 edges"),
        ({"per_node": 1.5}, "a count"),
        ({"per_node": [1, 2]}, "each of the 5 nodes"),
        ({"budget": 0}, "budget"),
        ({"noise": uamp.EdgeNoise(0.1)}, "on the features alone"),
        ({"below": 0}, "gives labels"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(uamp.UampError, match=message):
        edge_radius(*star(), **options)


def test_negative_weights_in_a_degree_get_no_proof():
    model, graph, x = star()
    result = edge_radius(model, replace(graph, weights=np.array([1, 1, -0.5] * 2)), x, nodes=[0])
    assert "negative weights" in result.why_unproved
    assert result.radius == 0


def test_it_stops_at_the_deadline():
    with pytest.raises(OutOfTime), deadline(0):
        edge_radius(*star())
