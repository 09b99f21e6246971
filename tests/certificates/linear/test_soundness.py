"""Attempts to break `linear`."""

import numpy as np
import pytest
from scipy import special, stats

import uamp
from oracle import ACTIVATIONS, NOISES, random_case
from uamp.certificates.linear.concretization import ConcreteBound
from uamp.certificates.linear.union_bound import UnionBound
from uamp.models.receptive.subgraphs import SubgraphRows

ALONE = uamp.Graph.from_edges([], 1)
NO_NOISE = uamp.IndependentNoise(0)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("norm", [2, np.inf])
@pytest.mark.parametrize("convolutions", [2, 3, 4])
def test_without_noise_the_radius_is_close_below_the_attack(activation, norm, convolutions):
    shares = []
    for seed in range(3):
        case = random_case(seed, activation, convolutions)
        case.edge_weights[np.flatnonzero(np.diff(case.edges))[:2]] = -0.2
        mask = [None, np.arange(14) % 3 > 0, np.random.default_rng(0).random(case.features.shape) < 0.7][seed]
        arguments, attacker = case.arguments[:3], {"norm": norm, "mask": mask}
        radius = uamp.certify(*arguments, NO_NOISE, method=uamp.Linear(**attacker)).radius
        attack = uamp.attack(*arguments, **attacker).radius
        assert (radius > 0).all()
        assert (radius <= attack).all()
        shares += list(radius[np.isfinite(attack)] / attack[np.isfinite(attack)])
    assert max(shares) > 0.8


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_an_sgc_with_an_activation_stays_below_the_attack(activation):
    case = random_case(1, convolutions=1)
    arguments = uamp.SGC.from_weights(*case.layers[0], hops=2, activation=activation), *case.arguments[1:3]
    radius, attack = uamp.certify(*arguments, NO_NOISE).radius, uamp.attack(*arguments).radius
    assert (radius <= attack).all()
    assert (radius > 0.5 * attack).any()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_no_point_of_a_fine_grid_within_the_radius_has_another_label(activation):
    angle = np.linspace(0, 2 * np.pi, 720)
    disc = (np.linspace(0, 1, 30)[:, None, None] * np.column_stack([np.cos(angle), np.sin(angle)])).reshape(
        -1, 1, 2
    )
    rng = np.random.default_rng(0)
    for seed in range(8):
        case = random_case(seed, activation, 2 + seed % 3, nodes=1, degree=0)
        case.layers[0] = (rng.normal(size=(2, len(case.layers[0][1]))), case.layers[0][1])
        case.features, case.noise = rng.normal(size=(1, 2)), NO_NOISE
        certificate = uamp.certify(*case.arguments)
        logits = case.logits(case.features + min(certificate.radius[0], 1e4) * disc)
        assert (logits.argmax(axis=2) == certificate.label).all()


def share_of_flips(case, certificate, draws):
    """Draw the noise, and attack each node of each draw: the draws are the components of one graph."""
    nodes = len(case.features)
    edges = (case.edges + nodes * np.arange(draws)[:, None, None]).reshape(-1, 2)
    graph = uamp.Graph.from_edges(edges, nodes * draws, np.tile(case.edge_weights, draws))
    noisy = case.sample_inputs(draws, seed=0).reshape(nodes * draws, -1)
    attack = uamp.attack(case.arguments[0], graph, noisy, norm=certificate.norm)
    relabelled = attack.label.reshape(draws, nodes) != certificate.label
    flipped = relabelled | (attack.radius.reshape(draws, nodes) < certificate.radius)
    return flipped.mean(axis=0)[(certificate.radius > 0) & np.isfinite(certificate.radius)]


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("noise", NOISES)
def test_noise_and_then_an_attack_at_the_radius_flip_at_most_delta(activation, noise):
    convolutions, norm = {"independent": (3, 2), "correlated": (2, np.inf), "coupled": (2, 2)}[noise]
    case = random_case(0, activation, convolutions, noise, nodes=6).with_noise_scaled(0.2)
    weight, bias = case.layers[-1]
    case.layers[-1] = weight, bias - case.logits(case.features).mean(axis=0)  # So that the classes compete.
    certificate = uamp.certify(*case.arguments, method=uamp.Linear(norm=norm), delta=0.3)
    shares = share_of_flips(case, certificate, draws=200)
    assert len(shares) >= 2
    assert shares.max() <= 0.3


@pytest.mark.parametrize("noise", NOISES)
def test_the_same_count_finds_all_of_delta_where_the_bound_is_exact(noise):
    case = random_case(0, convolutions=1, noise=noise, nodes=6).with_noise_scaled(0.2)
    case.layers = [(case.layers[0][0][:, :2], case.layers[0][1][:2])]
    shares = share_of_flips(case, uamp.certify(*case.arguments, delta=0.3), draws=2000)
    assert shares.max() == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("passes", [0, 1, 2])
@pytest.mark.parametrize("delta", [0.01, 0.3])
@pytest.mark.parametrize("gated", [False, True])
def test_noise_that_only_the_hidden_units_see_is_paid_for(passes, delta, gated):
    """The margin is `1 - |x|` at x = 0, after some layers that pass x on. Its linear bound is level.

    The gate is one more unit, which stays dead until `|x|` is nearly 1.
    """
    carry = [([[1.0]], [100.0 * (k == 0)]) for k in range(passes)]
    split = ([[1.0, -1]], np.array([-100.0, 100]) * (passes > 0))
    last = [([[1.0], [1]], [-0.99]), ([[0.0, 1]], [0.01, 0])] if gated else [([[0.0, 1], [0, 1]], [1, 0])]
    model = uamp.GCN.from_weights([*carry, split, *last])
    radius = uamp.certify(model, ALONE, [[0]], uamp.IndependentNoise(0.1), delta=delta).radius
    exact = 1 - 0.1 * stats.norm.isf(delta / 2)
    assert exact / 2 < radius[0] <= exact


@pytest.mark.parametrize("delta", [1e-12, 0.05, 0.99])
def test_the_events_of_a_proof_fail_with_at_most_delta_in_all(delta):
    rng, union_bound = np.random.default_rng(0), UnionBound(delta)
    levels = [
        SubgraphRows(np.zeros(9, int), np.array([0, 1, 4, 9])),
        SubgraphRows(np.zeros(4, int), np.array([0, 2, 3, 4])),
    ]
    gap_shares = {
        k: rng.random((len(level.rows), 3)) ** 8 * (rng.random((len(level.rows), 3)) < 0.5)
        for k, level in enumerate(levels)
    }
    each, largest = union_bound.hidden_t(levels, gap_shares)
    margin_t = union_bound.margin_t(
        5 * rng.random((3, 4)), ConcreteBound(*rng.random((3, 3, 4)) * (rng.random((3, 3, 4)) < 0.8))
    )
    for target in range(3):
        own = np.concatenate(
            [each[k][slice(*level.starts[target : target + 2])].ravel() for k, level in enumerate(levels)]
        )
        spent = 2 * special.ndtr(-own).sum() + special.ndtr(-margin_t[target]).sum()
        assert delta / 2 < spent <= delta * (1 + 1e-9)
        assert 0 <= own.min() <= own.max() <= largest[target]
    assert (margin_t >= 0).all()


def test_tiny_logits_in_the_tail_of_a_sigmoid_keep_their_order():
    model = uamp.SGC.from_weights([[1, -1]], [-36, -36], hops=1, activation="sigmoid")
    assert 0.3 < uamp.certify(model, ALONE, [[0.5]], NO_NOISE).radius[0] < 0.5


@pytest.mark.parametrize("shared", [1e3, 1e8])
def test_a_variance_that_cancels_is_not_lost(shared):
    model = uamp.GCN.from_weights([(shared + np.outer([1, 0, 0], [1, 0]), None)])
    radius = uamp.certify(model, ALONE, [[1, 0, 0]], uamp.IndependentNoise(0.5)).radius[0]
    exact = 1 - 0.5 * stats.norm.isf(0.05)
    assert radius <= exact
    assert shared > 1e6 or radius == pytest.approx(exact)
