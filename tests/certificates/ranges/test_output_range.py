"""Ranges against closed forms, an exact solver, and draws."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats

import uamp
from oracle import random_case
from uamp.certificates.ranges.output_range import output_range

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
    options = {"integrality": np.vstack(others[1::2]).sum(axis=0), "options": {"mip_rel_gap": 0}}
    (matrix, bias), constraints = maps[-1], [optimize.LinearConstraint(*each) for each in constraints]
    return [
        (
            bias
            + [
                side
                * optimize.milp(side * row, bounds=(-np.inf, np.inf), constraints=constraints, **options).fun
                for row in matrix @ value
            ]
        ).reshape(len(within), -1)
        for side in (1, -1)
    ]


@pytest.mark.parametrize("within", [0.1, [0.1, 0], [0.1, 0.2, 0], 0.1 * np.abs(POINTS)])
def test_a_linear_model_has_its_exact_range_and_an_opaque_one_only_the_attacks(within):
    widths = np.broadcast_to(np.reshape(within, (3, -1)) if np.size(within) > 2 else within, POINTS.shape)
    value, reach = POINTS @ WEIGHT, widths @ np.abs(WEIGHT)
    ends = output_range(LINEAR, GRAPH, POINTS, within=within)
    np.testing.assert_allclose([ends.low, ends.high], [value - reach, value + reach], atol=1e-10)
    opaque = output_range(
        uamp.from_function(lambda x: x @ WEIGHT, GRAPH, regression=True), GRAPH, POINTS, within=within
    )
    assert np.isposinf([-opaque.low, opaque.high]).all()
    assert "by the attack alone" in repr(opaque)
    for found in (ends, opaque):
        np.testing.assert_allclose([found.reached_low, found.reached_high], [value - reach, value + reach])
        np.testing.assert_allclose(found.perturbation(1, "high")[1], widths[1] * [1, -1])


def test_under_noise_each_end_of_a_linear_model_gets_its_share_of_delta():
    ends = output_range(LINEAR, GRAPH, POINTS, within=0.1, noise=uamp.IndependentNoise(0.2), delta=0.08)
    reach = 0.1 * np.array([7, 2]) + 0.2 * np.array([5, 2]) * stats.norm.isf(0.08 / 4)
    np.testing.assert_allclose(
        [ends.value - ends.low, ends.high - ends.value], np.broadcast_to(reach, (2, 3, 2))
    )
    assert ends.to_frame().iloc[1].tolist() == pytest.approx([0, 1, -reach[1], -0.2, 0, 0.2, reach[1]])


@pytest.mark.parametrize(("seed", "share", "slack"), [(0, 0.05, 1.02), (1, 0.05, 1.02), (1, 0.5, 1.5)])
def test_the_exact_ends_lie_between_the_attacks_and_the_proofs(seed, share, slack):
    case = random_case(seed, nodes=4)
    within = share * np.abs(case.features)
    ends, (low, high) = output_range(*case.arguments[:3], within=within), exact_ends(case, within)
    assert (
        np.diff([ends.low, low, ends.reached_low, ends.reached_high, high, ends.high], axis=0) > -1e-6
    ).all()
    assert (ends.high - ends.low).sum() <= slack * (high - low).sum()
    assert (ends.reached_high - ends.reached_low).sum() >= 0.97 * (high - low).sum()


@pytest.mark.parametrize("activation", ["relu", "tanh", "gelu"])
def test_no_corner_passes_a_proved_end_and_each_reached_end_has_its_perturbation(activation):
    case, rng = random_case(4, activation), np.random.default_rng(0)
    within = rng.uniform(0, 0.5, case.features.shape) * (rng.random(case.features.shape) < 0.7)
    ends = output_range(*case.arguments[:3], within=within)
    for corner in rng.choice([-1, 1], (100, *within.shape)):
        outputs = case.logits(case.features + within * corner)
        assert ((ends.low <= outputs) & (outputs <= ends.high)).all()
    assert ((ends.low <= ends.reached_low) & (ends.reached_high <= ends.high)).all()
    change = ends.perturbation(5, "low", output=1)
    assert (np.abs(change) <= within).all()
    assert case.logits(case.features + change)[5, 1] == pytest.approx(ends.reached_low[5, 1])
    some = output_range(*case.arguments[:3], within=within, nodes=[5, 2])
    np.testing.assert_allclose([some.low, some.reached_high], [ends.low[[5, 2]], ends.reached_high[[5, 2]]])


@pytest.mark.parametrize(("activation", "kind"), [("relu", "independent"), ("tanh", "coupled")])
def test_noise_and_the_attack_together_leave_the_ends_no_more_often_than_delta(activation, kind):
    case, rng = random_case(5, activation, noise=kind, nodes=6), np.random.default_rng(0)
    node = int(uamp.propagate(*case.arguments, method="t1").variance.sum(axis=1).argmax())
    ends = output_range(*case.arguments[:3], within=0.05, noise=case.noise, delta=0.3, nodes=[node])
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
        output_range(LINEAR, GRAPH, POINTS, **options)
