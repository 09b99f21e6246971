import numpy as np
import pytest

import uamp
from oracle import ACTIVATIONS, random_case
from uamp.attacks import search
from uamp.models.receptive import chunking

ALONE = uamp.Graph.from_edges([], 1)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("norm", [2, np.inf])
def test_each_perturbation_flips_its_node_and_keeps_to_its_size_and_mask(activation, norm):
    for seed in range(4):
        case, rng = random_case(seed, activation), np.random.default_rng(seed)
        case.features = np.tile(case.features, 2)
        case.layers[0] = (
            rng.normal(size=(case.features.shape[1], len(case.layers[1][0]))),
            case.layers[0][1],
        )
        mask = rng.random([(1, 1), (14, 1), (1, case.features.shape[1]), case.features.shape][seed]) < 0.7
        mask = np.broadcast_to(mask, case.features.shape)
        found = uamp.attack(*case.arguments[:3], norm=norm, mask=mask)
        assert found.label.tolist() == case.logits(case.features).argmax(axis=1).tolist()
        assert np.array_equal(found.new_label == -1, np.isinf(found.radius))
        for node in np.flatnonzero(found.new_label >= 0):
            change = found.perturbation(node)
            assert (
                case.logits(case.features + change)[node].argmax()
                == found.new_label[node]
                != found.label[node]
            )
            assert np.linalg.norm(change.ravel(), norm) == pytest.approx(found.radius[node])
            assert not change[~mask].any()


@pytest.mark.parametrize("norm", [2, np.inf])
def test_for_one_convolution_it_finds_the_distance_to_the_nearest_boundary(norm):
    case = random_case(0, convolutions=1)
    (weight, _), logits, dual = case.layers[0], case.logits(case.features), 2 if norm == 2 else 1
    expected = [
        min(
            (own.max() - own[other])
            / np.linalg.norm(np.kron(row, weight[:, own.argmax()] - weight[:, other]), dual)
            for other in np.argsort(own)[:-1]
        )
        for row, own in zip(case.operator, logits, strict=True)
    ]
    for dtype, share in ((np.float64, 2e-6), (np.float32, 5e-5)):
        found = uamp.attack(*case.arguments[:3], norm=norm, dtype=dtype)
        assert found.radius == pytest.approx(expected, rel=share)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_it_flips_what_a_blind_search_flips_and_with_less(activation):
    ours, blind = [], []
    for seed in range(10):
        case, rng = random_case(seed, activation, 2 + seed % 3), np.random.default_rng(seed)
        case.features *= 3  # Dead and saturated units.
        changes = (
            rng.normal(size=(2000, *case.features.shape)) * np.geomspace(0.01, 1000, 2000)[:, None, None]
        )
        flips = case.logits(case.features + changes).argmax(axis=2) != case.logits(case.features).argmax(
            axis=1
        )
        blind += list(np.where(flips, np.linalg.norm(changes, axis=(1, 2))[:, None], np.inf).min(axis=0))
        ours += list(uamp.attack(*case.arguments[:3]).radius)
    flippable = np.isfinite(blind)
    assert flippable.sum() > 50
    assert np.mean(np.less(ours, blind)[flippable]) >= 0.98


def test_it_wakes_a_dead_relu():
    model = uamp.GCN.from_weights([([[1.0]], [-5]), ([[1.0]], [-2]), ([[0.0, 1]], [1, 0])])
    assert uamp.attack(model, ALONE, [[0]]).perturbation(0) == pytest.approx(8, rel=1e-5)


def test_it_reaches_a_kink_that_is_far_beyond_the_margin():
    model = uamp.GCN.from_weights([([[1.0]], [-100]), ([[0.0, 1]], [0.01, 0])])
    assert uamp.attack(model, ALONE, [[0]]).radius == pytest.approx([100.01], rel=1e-5)


@pytest.mark.parametrize("features", [[[1, 1, -1]], [[1 + 1e-3, 1, 1e10]]])
def test_a_perturbation_survives_being_added_to_the_features(features):
    model = uamp.GCN.from_weights([([[1, 0], [0, 1], [1, 1]], None)])
    found = uamp.attack(model, ALONE, features)
    assert model(ALONE, features + found.perturbation(0)).argmax() == found.new_label[0] == 1


@pytest.mark.parametrize("offset", [0, 3e4])
@pytest.mark.parametrize(
    ("norm", "limited"),
    [(0, True), *((norm, limited) for norm in (1, 2, np.inf) for limited in (False, True))],
)
def test_each_perturbation_flips_the_same_network_in_float32(norm, limited, offset):
    rng = np.random.default_rng(0)
    graph = uamp.Graph.from_edges([[i, (i + k) % 8] for i in range(8) for k in (1, -1)], 8)
    operator = np.float32(sum(np.roll(np.eye(8), k, axis=0) for k in (-1, 0, 1)) / 3)
    first, second = (np.float32(rng.normal(size=shape)) for shape in ((5, 4), (4, 3)))
    features, bias = np.float32(offset + rng.uniform(-2, 2, (8, 5))), -offset * first.sum(axis=0)

    def network(x):
        return operator @ (operator @ x.astype(np.float32) @ first + bias).clip(min=0) @ second

    model = uamp.GCN.from_weights([(first, bias), (second, None)])
    limits, mask = ((offset - 2, offset + 2), rng.random((8, 5)) < 0.8) if limited else (None, None)
    found = uamp.attack(model, graph, features, norm=norm, limits=limits, mask=mask)
    assert np.isfinite(found.radius).mean() >= 0.5
    for node in np.flatnonzero(np.isfinite(found.radius)):
        change = found.perturbation(node)
        for moved in (features + change, features + np.float32(change)):
            assert network(moved)[node].argmax() == found.new_label[node] != found.label[node]
        assert np.linalg.norm(change.ravel(), norm) == pytest.approx(found.radius[node], rel=1e-12)
        assert not limited or (np.abs(features + change - offset).max() <= 2 and not change[~mask].any())


@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_an_opaque_float32_model_gets_the_same_numbers_however_the_perturbation_is_added(norm):
    features = np.float32([[101.3, 100.1], [99.7, 100.2]])
    graph = uamp.Graph.from_edges([], 2)
    found = uamp.attack(uamp.from_function(lambda x: np.float32(x) - 100, graph), graph, features, norm=norm)
    for node, lead in enumerate([1.2, 0.5]):
        change = found.perturbation(node)
        assert np.array_equal(features + change, features + np.float32(change))
        assert (features + change)[node].argmax() == found.new_label[node] != found.label[node]
        assert found.radius[node] == np.linalg.norm(change.ravel(), norm)
        assert found.radius[node] == pytest.approx(lead / 2 ** (1 - 1 / norm), rel=1e-3)


def test_a_restart_with_fewer_allowed_features_than_channels_reports_the_true_size():
    first = np.zeros((4, 3))
    first[3] = [1, -1, 0]
    model = uamp.GCN.from_weights([(first, [-1, -1, 0]), ([[0, 1], [0, 1], [0, 0]], [1, 0])])
    found = uamp.attack(model, ALONE, np.zeros((1, 4)), mask=[False, False, False, True])
    assert [found.radius[0], *np.abs(found.perturbation(0)[0])] == pytest.approx([2, 0, 0, 0, 2], rel=1e-5)


def test_a_restart_leaves_a_point_where_the_gradients_cancel():
    model = uamp.GCN.from_weights([([[1.0, -1]], [-1, -1]), ([[0.0, 1], [0, 1]], [1, 0])])
    assert uamp.attack(model, ALONE, [[0]]).radius == pytest.approx([2], rel=1e-5)


def test_a_tie_is_flipped_by_next_to_nothing():
    found = uamp.attack(uamp.GCN.from_weights([(np.eye(2), None)]), ALONE, [[0, 0]])
    assert (found.label[0], found.new_label[0], 0 < found.radius[0] < 1e-9) == (0, 1, True)


def test_no_result_depends_on_the_other_nodes_or_the_chunks(monkeypatch):
    arguments = random_case(2, "gelu").arguments[:3]
    whole = uamp.attack(*arguments)
    monkeypatch.setattr(chunking, "CHUNK_VALUES", 300)
    some = uamp.attack(*arguments, nodes=[9, 2, 5])
    assert some.radius == pytest.approx(whole.radius[[9, 2, 5]], rel=1e-5)
    assert some.perturbation(2) == pytest.approx(whole.perturbation(2), rel=1e-4)


def test_asking_for_a_perturbation_that_is_not_there_says_why():
    model = uamp.GCN.from_weights([(np.eye(2), [0, 1])])
    found = uamp.attack(model, uamp.Graph.from_edges([], 3), np.zeros((3, 2)), mask=False, nodes=[1])
    with pytest.raises(ValueError, match="no perturbation was found that flips node 1"):
        found.perturbation(1)
    with pytest.raises(ValueError, match="node 0 is not among the nodes that were attacked"):
        found.perturbation(0)


@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_among_many_classes_it_finds_the_nearest_and_not_the_runner_up(norm):
    rng = np.random.default_rng(0)
    weight, features = rng.normal(size=(20, 50)) * rng.uniform(0.1, 3, 50), 0.01 * rng.normal(size=(12, 20))
    bias = np.r_[1, rng.uniform(-0.5, 0, 24), np.full(25, -40)]
    model, logits = uamp.GCN.from_weights([(weight, bias)]), features @ weight + bias
    slopes = np.linalg.norm(weight[:, :1] - weight[:, 1:], {1: np.inf, 2: 2, np.inf: 1}[norm], axis=0)
    distances = (logits[:, :1] - logits[:, 1:]) / slopes
    assert (distances.argmin(axis=1) != logits[:, 1:].argmax(axis=1)).any()
    found = uamp.attack(model, uamp.Graph.from_edges([], 12), features, norm=norm)
    assert found.radius == pytest.approx(distances.min(axis=1), rel=1e-4)


@pytest.mark.parametrize("norm", [0, 1, 2])
@pytest.mark.parametrize("masked", [False, True])
def test_leaving_the_rows_behind_a_hub_alone_costs_next_to_nothing(monkeypatch, norm, masked):
    case, rng = random_case(1, "relu", 3), np.random.default_rng(0)
    pairs = np.r_[np.c_[np.zeros(290, int), np.arange(10, 300)], np.c_[np.arange(10), np.arange(1, 11)]]
    graph = uamp.Graph.from_edges(np.r_[pairs, pairs[:, ::-1]], 300)
    problem = case.arguments[0], graph, rng.normal(size=(300, case.features.shape[1]))
    options = {
        "norm": norm,
        "limits": (-1e3, 1e3),
        "mask": np.arange(300) >= 4 * masked,
        "nodes": [2, 5, 8, 9],
    }
    whole = uamp.attack(*problem, **options)
    monkeypatch.setattr(search, "MANY_ROWS", 50)
    monkeypatch.setattr(search, "LEAST_ROWS", 5)
    found = uamp.attack(*problem, **options)
    assert found.radius == pytest.approx(whole.radius, rel=2e-3)
    for row, node in enumerate(found.nodes):
        outputs = problem[0](graph, problem[2] + found.perturbation(node))
        assert outputs[node].argmax() == found.new_label[row] != found.label[row]
    assert norm < 2 or len(found.entries(9)) < len(whole.entries(9))
    assert uamp.attack(*problem, **options | {"nodes": [9]}).radius == pytest.approx(
        found.radius[3], rel=1e-5
    )
