"""Ranges against closed forms, an exact solver, and draws."""

from dataclasses import replace
from functools import partial
from itertools import pairwise, product

import numpy as np
import pytest
from scipy import optimize, stats

import uamp
from branching import Branching
from oracle import Case, random_case
from uamp.activations import LeakyReLU
from uamp.certificates.ranges import contraction, kinks
from uamp.certificates.ranges import ends as ends_module

GRAPH = uamp.Graph.from_edges([], 3)
WEIGHT, POINTS = np.array([[3.0, 0], [-4, 2]]), np.array([[1.0, 0], [1, 2], [-1, 0.5]])
LINEAR = replace(uamp.GCN.from_weights([(WEIGHT, None)]), regression=True)


def exact_ends(case, within):
    """By a mixed-integer program in the input, each unit's value, and whether it is on."""
    maps = [(np.kron(case.operator, weight.T), np.tile(bias, len(within))) for weight, bias in case.layers]
    sizes = [within.size, *(len(bias) for _, bias in maps[:-1] for _ in range(2))]
    inputs, *others = np.split(np.eye(sum(sizes)), np.cumsum(sizes)[:-1])
    low, high = (case.features - within).ravel(), (case.features + within).ravel()
    constraints, value, size = [(inputs, low, high)], inputs, np.maximum(-low, high)
    for (matrix, bias), unit, on in zip(maps, others[::2], others[1::2], strict=False):
        size, excess = np.abs(matrix) @ size + np.abs(bias), unit - matrix @ value
        constraints += [(unit, 0, np.inf), (on, 0, 1), (excess, bias, np.inf)]
        constraints += [
            (unit - size[:, None] * on, -np.inf, 0),
            (excess + size[:, None] * on, -np.inf, bias + size),
        ]
        value = unit
    solve = partial(
        optimize.milp,
        integrality=np.vstack(others[1::2]).sum(axis=0),
        bounds=(-np.inf, np.inf),
        constraints=constraints,
        options={"mip_rel_gap": 0},
    )
    matrix, bias = maps[-1]
    changes = [[side * solve(side * row).fun for row in matrix @ value] for side in (1, -1)]
    return (bias + changes).reshape(2, len(within), -1)


def one_node(seed):
    """Several units in each layer can cross their kinks, so that one linear bound is loose."""
    rng = np.random.default_rng(seed)
    layers = [
        (rng.normal(size=(a, b)) / np.sqrt(a), rng.normal(size=b) / 5) for a, b in pairwise([8, 6, 5, 1])
    ]
    return Case(np.zeros((0, 2), int), np.zeros(0), rng.normal(size=(1, 8)), layers, "relu", None, None)


@pytest.mark.parametrize("within", [0.1, [0.1, 0], [0.1, 0.2, 0], 0.1 * np.abs(POINTS)])
def test_a_linear_model_has_its_exact_range_and_an_opaque_one_only_the_attacks(within):
    widths = np.broadcast_to(np.reshape(within, (3, -1)) if np.size(within) > 2 else within, POINTS.shape)
    value, reach = POINTS @ WEIGHT, widths @ np.abs(WEIGHT)
    ends = uamp.output_range(LINEAR, GRAPH, POINTS, within=within)
    np.testing.assert_allclose([ends.low, ends.high], [value - reach, value + reach], atol=1e-10)
    opaque = uamp.output_range(
        uamp.from_function(lambda x: x @ WEIGHT, GRAPH, regression=True), GRAPH, POINTS, within=within
    )
    assert np.isposinf([-opaque.low, opaque.high]).all()
    assert "by the attack alone" in repr(opaque)
    for found in (ends, opaque):
        np.testing.assert_allclose([found.reached_low, found.reached_high], [value - reach, value + reach])
        np.testing.assert_allclose(found.perturbation(1, "high")[1], widths[1] * [1, -1])


def test_under_noise_each_end_of_a_linear_model_gets_its_share_of_delta():
    ends = uamp.output_range(LINEAR, GRAPH, POINTS, within=0.1, noise=uamp.IndependentNoise(0.2), delta=0.08)
    reach = 0.1 * np.array([7, 2]) + 0.2 * np.array([5, 2]) * stats.norm.isf(0.08 / 4)
    np.testing.assert_allclose(
        [ends.value - ends.low, ends.high - ends.value], np.broadcast_to(reach, (2, 3, 2))
    )
    assert ends.to_frame().iloc[1].tolist() == pytest.approx([0, 1, -reach[1], -0.2, 0, 0.2, reach[1]])


def test_tiny_models_agree_with_an_exact_solver():
    widths = []
    for case in [random_case(0, nodes=3), *map(one_node, range(6))]:
        within = 0.1 * np.abs(case.features)
        ends, (low, high) = uamp.output_range(*case.arguments[:3], within=within), exact_ends(case, within)
        order = np.array([ends.low, low, ends.reached_low, ends.reached_high, high, ends.high])
        assert (np.diff(order, axis=0) > -1e-6).all()
        widths.append((order[:2:-1] - order[:3]).sum(axis=(1, 2)))
    proved, exact, reached = np.sum(widths, axis=0)
    assert [proved, reached] == pytest.approx([exact, exact], rel=0.02)


def test_a_goal_that_is_false_is_never_proved(monkeypatch):
    """A good attack keeps every goal true, and would hide a wrong contraction. So this one finds nothing."""
    cases, within = [one_node(seed) for seed in range(6, 16)], np.full((1, 8), 0.5)
    problems = [case.arguments[:3] for case in cases]
    exact = np.array([exact_ends(case, within).ravel() for case in cases])

    def looseness():
        ends = [uamp.output_range(*problem, within=within) for problem in problems]
        return (np.array([[each.low.item(), each.high.item()] for each in ends]) - exact) * [-1, 1]

    visit, contract = contraction._visit, contraction._contract
    contract_nothing = lambda *_: True  # noqa: E731
    looseness()  # It compiles the loops, before they are exchanged.
    monkeypatch.setattr(contraction, "_prove", contraction._prove.py_func)
    monkeypatch.setattr(contraction, "_attack", lambda kinks, work: 0.0)
    monkeypatch.setattr(contraction, "_visit", lambda *arguments: 0 * visit(*arguments))
    found = {}
    for each in (contract, contract_nothing):
        monkeypatch.setattr(contraction, "_contract", each)
        found[each] = looseness()
    assert found[contract].min() > -1e-6
    assert found[contract].sum() < 0.8 * found[contract_nothing].sum()


@pytest.mark.parametrize(
    ("seed", "activations"), [(0, ["relu"]), (1, ["relu"]), (2, ["relu"]), (3, ["relu", "tanh", "gelu"])]
)
def test_no_corner_passes_a_proved_end_and_each_reached_end_has_its_perturbation(seed, activations):
    case, rng = Branching(seed, activations=activations), np.random.default_rng(0)
    model, graph, features, _ = case.arguments
    within = rng.uniform(0, 0.3, features.shape) * (rng.random(features.shape) < 0.7)
    ends = uamp.output_range(model, graph, features, within=within)
    outputs = case.logits(features + within * rng.choice([-1, 1], (200, *within.shape)))
    assert ((ends.low <= outputs) & (outputs <= ends.high)).all()
    assert ((ends.low <= ends.reached_low) & (ends.reached_high <= ends.high)).all()
    for node, end in product((5, 0), ("low", "high")):
        change = ends.perturbation(node, end, output=1)
        assert (np.abs(change) <= within).all()
        assert case.logits(features + change)[node, 1] == pytest.approx(vars(ends)[f"reached_{end}"][node, 1])


def test_a_leaky_unit_lies_between_its_two_slopes():
    layers = [([[1.0], [1]], None), ([[1.0]], None)]
    model = uamp.GCN.from_weights(layers, LeakyReLU(0.25))
    ends = uamp.output_range(model, GRAPH, POINTS, within=1)
    np.testing.assert_allclose(
        [ends.low[:, 0], ends.high[:, 0]], [[-0.25, 1, -0.625], [3, 5, 1.5]], rtol=0.003
    )


def test_no_range_depends_on_the_other_nodes_and_a_node_with_many_kinks_gets_linear_bounds(monkeypatch):
    problem, calls = random_case(4).arguments[:3], []
    whole, linear = uamp.output_range(*problem, within=0.3), ends_module._linear_falls
    monkeypatch.setattr(kinks, "MOST_VALUES", 400)
    monkeypatch.setattr(ends_module, "_linear_falls", lambda *given: calls.append(given) or linear(*given))
    parts = uamp.output_range(*problem, within=0.3, nodes=np.arange(14)[::-1])
    others = np.isin(whole.nodes, calls[0][0].nodes)
    assert 0 < others.sum() < 13
    np.testing.assert_allclose(parts.high[::-1][~others], whole.high[~others])
    assert ((parts.low[::-1] <= whole.reached_low) & (whole.reached_high <= parts.high[::-1])).all()


@pytest.mark.parametrize(("activation", "kind"), [("relu", "independent"), ("tanh", "coupled")])
def test_noise_and_the_attack_together_leave_the_ends_no_more_often_than_delta(activation, kind):
    case, rng = random_case(5, activation, noise=kind, nodes=6), np.random.default_rng(0)
    node = int(uamp.propagate(*case.arguments, method="t1").variance.sum(axis=1).argmax())
    ends = uamp.output_range(*case.arguments[:3], within=0.05, noise=case.noise, delta=0.3, nodes=[node])
    noise = rng.multivariate_normal(np.zeros(case.features.size), case.input_cov, 2000)
    moves = [ends.perturbation(node, end, k) for end in ("low", "high") for k in range(ends.low.shape[1])]
    outputs = case.logits(case.features + noise.reshape(-1, 1, *case.features.shape) + moves)[..., node, :]
    assert ((outputs < ends.low) | (outputs > ends.high)).any(axis=(1, 2)).mean() < 0.3
    assert (ends.high - ends.low < 4 * np.ptp(outputs, axis=(0, 1))).all()
    assert ((outputs < ends.reached_low) | (outputs > ends.reached_high)).any(axis=(1, 2)).mean() > 0.6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "`within=`, `noise=`, or both"),
        ({"within": 0.02 * POINTS}, r"zero or more, as in 0.02 \* abs\(x\), but entry \[2, 0\] is -0.02"),
        ({"within": np.inf}, "must be finite"),
        ({"within": np.ones((2, 2))}, r"\(3,\) for nodes, \(2,\) for features"),
        ({"within": {"lines": 1}}, "the model's inputs are 'x'"),
        ({"noise": uamp.EdgeNoise(0.1)}, "EdgeNoise"),
    ],
)
def test_a_bad_box_is_refused(options, message):
    with pytest.raises(uamp.UampError, match=message):
        uamp.output_range(LINEAR, GRAPH, POINTS, **options)
