"""Attempts to break `linear`."""

import itertools

import numpy as np
import pytest
from scipy import optimize, special, stats

import uamp
from oracle import ACTIVATIONS, NOISES, random_case, share_of_flips
from uamp.activations import ACTIVATIONS as EVERY_ACTIVATION
from uamp.activations import activation_of
from uamp.activations.leaky_relu import LeakyReLU
from uamp.certificates.linear.concretization import ConcreteBound
from uamp.certificates.linear.failure_budget import FailureBudget
from uamp.certificates.linear.intermediate_bounds import Intervals
from uamp.noise.distribution import NoiseDistribution
from uamp.noise.kinds import Noise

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


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("noise", NOISES)
def test_noise_and_then_an_attack_at_the_radius_flip_at_most_delta(activation, noise):
    convolutions, norm = {"independent": (3, 2), "correlated": (2, np.inf), "coupled": (2, 2)}[noise]
    case = random_case(0, activation, convolutions, noise, nodes=6).with_noise_scaled(0.2)
    weight, bias = case.layers[-1]
    case.layers[-1] = weight, bias - case.logits(case.features).mean(axis=0)  # So that the classes compete.
    certificate = uamp.certify(*case.arguments, method=uamp.Linear(norm=norm), delta=0.3)
    shares = share_of_flips(case, certificate, draws=400)
    assert len(shares) >= 2
    assert shares.max() <= stats.binom.ppf(0.999, 400, 0.3) / 400  # The proof can spend all of delta.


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


@pytest.mark.parametrize("delta", [1e-6, 0.05, 0.6])
def test_the_margins_fail_with_at_most_delta_wherever_the_excess_falls(delta):
    """The worst excess lifts just the draws that lie nearest below the threshold."""
    rng = np.random.default_rng(0)
    margin, (gap, std, dual_norm, excess) = 20 + rng.random((9, 3)), rng.random((4, 9, 3)) + 1e-3
    excess *= 10.0 ** -np.arange(9)[:, None]
    radii, _ = FailureBudget(delta).radii(margin, ConcreteBound(gap, std, dual_norm, excess, excess))
    slack = (margin - gap - radii.min(axis=1, keepdims=True) * dual_norm) / std

    def chance(threshold, mean):
        def lift(start):
            mass = special.ndtr(-start) - special.ndtr(-threshold)
            return threshold * mass - stats.norm.pdf(start) + stats.norm.pdf(threshold)

        return special.ndtr(-optimize.brentq(lambda start: lift(start) - mean, -10, threshold))

    spent = np.vectorize(chance)(slack, delta * excess / std).sum(axis=1)
    assert (spent <= delta * (1 + 1e-6)).all()
    assert (spent > delta / 2).all()


@pytest.mark.parametrize("name", [*EVERY_ACTIVATION, -0.5, 3])
def test_the_violations_bound_the_integrals_of_how_far_the_lines_are_crossed(name):
    """Each end overshoots by its own noise, and by an excess that comes on the very same draws."""
    rng, delta = np.random.default_rng(0), 0.1
    activation = activation_of(name) if isinstance(name, str) else LeakyReLU(name)
    centre, gap, std = rng.normal(0, 2, (1, 300)), rng.random((1, 300)), 10 ** rng.uniform(-2, 0.5, (1, 300))
    y = np.linspace(0, 9, 1500)[:, None, None]
    weights = stats.norm.pdf(y) * 9 / 1499 / delta
    excess = std * rng.exponential(1, std.shape) * (y > rng.uniform(2, 6, std.shape))
    end = ConcreteBound(gap, std, 0 * gap, (weights * excess).sum(0), np.sqrt((weights * excess**2).sum(0)))
    intervals = Intervals(activation, centre, (end, end), np.zeros((1, 1)), FailureBudget(delta).cut(0.2))
    lines = intervals.relaxation(rng.normal(size=centre.shape))
    change = np.array([-1, 1])[:, None, None, None] * (gap + std * y + excess)
    moved = activation.function(centre + change) - activation.function(centre)
    under, over = lines.lower_slope * change - lines.lower_gap, lines.upper_slope * change + lines.upper_gap
    crossed = np.array([under - moved, moved - over]).clip(min=0)
    mean, square = ((weights * crossed**power).sum(axis=(1, 2)) for power in (1, 2))
    bound = intervals.violation(lines)
    assert (mean <= bound[:, 0] + 1e-12).all()
    assert (np.sqrt(square) <= bound[:, 1] + 1e-12).all()
    assert (mean > 0.6 * bound[:, 0] + 1e-12).any()


def test_many_copies_of_a_unit_cost_no_more_of_the_radius_than_one():
    def radius(copies):
        first, last = np.tile([[1.0, -1]], copies), np.tile([[0, 1 / copies]], (2 * copies, 1))
        model = uamp.GCN.from_weights([(first, None), (last, [1, 0])])
        return uamp.certify(model, ALONE, [[0]], uamp.IndependentNoise(0.2)).radius

    assert radius(500) == pytest.approx(radius(1))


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


def test_nodes_that_share_noise_with_a_diagonal_covariance_do_not_average_it_away():
    class Shared(Noise):
        def on(self, graph, nodes, values):
            return NoiseDistribution(len(nodes), np.ones((1, 1)), 0.99 + 0.01 * np.eye(len(nodes)))

    graph = uamp.Graph.from_edges([*itertools.permutations(range(25), 2)], 25)
    model = uamp.GCN.from_weights([([[0, 1]], [0, 1])])
    assert uamp.certify(model, graph, np.zeros((25, 1)), Shared(), nodes=[0]).radius == 0
