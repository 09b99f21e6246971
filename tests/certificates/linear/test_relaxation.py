import numpy as np
import pytest
from scipy import optimize

from oracle import derivatives, function
from uamp.activations import ACTIVATIONS, activation_of
from uamp.activations.leaky_relu import LeakyReLU
from uamp.certificates.linear.relaxation import relax

SPECIAL = [0, np.sqrt(2), -np.sqrt(2), -0.7518, 2.39935728, -1.41850401, 40, -40, 750, -750]


def intervals(seed, count):
    """From points to widths of millions, lopsided, and with ends on the kinks and inflections."""
    rng = np.random.default_rng(seed)
    centre = np.where(rng.random(count) < 0.2, rng.choice(SPECIAL, count), rng.normal(0, 3, count))
    scale = np.where(rng.random(count) < 0.6, 1, 10 ** rng.uniform(-14, 6, count))
    below, above = scale * rng.exponential(2, (2, count)) * (rng.random((2, count)) < 0.9)
    below = np.where(rng.random(count) < 0.1, (centre - rng.choice(SPECIAL, count)).clip(min=0), below)
    above = np.where(rng.random(count) < 0.1, (rng.choice(SPECIAL, count) - centre).clip(min=0), above)
    return centre, below, above, rng.uniform(-1.2 * below, 1.2 * above)


def assert_encloses(name, lines, centre, change):
    moved = function(name, centre + change) - function(name, centre)
    rounding = 4e-15 * (1 + np.abs(centre) + np.abs(change))
    assert (lines.lower_slope * change - lines.lower_gap <= moved + rounding).all()
    assert (moved - rounding <= lines.upper_slope * change + lines.upper_gap).all()


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("seed", range(2))
def test_the_lines_enclose_the_activation_on_any_interval(name, seed):
    centre, below, above, point = intervals(seed, 3000)
    lines = relax(activation_of(name), centre, below, above, point)
    assert np.isfinite(lines).all()
    assert_encloses(name, lines, centre, np.linspace(-below, above, 300))
    # On a wide interval, even points would step over the bends.
    assert_encloses(name, lines, centre, (np.linspace(-8, 8, 401)[:, None] - centre).clip(-below, above))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_level_lines_enclose_it_on_an_unbounded_interval(name):
    centre, width = np.array([-3.0, 0.5, 2]), np.array([np.inf, 1, np.inf])
    lines = relax(activation_of(name), centre, width, width, np.zeros(3))
    assert_encloses(name, lines, centre, np.linspace(-50, 50, 10_001)[:, None].clip(-width, width))
    assert np.isfinite(lines.upper_gap[0]) == (name in ("tanh", "sigmoid"))


@pytest.mark.parametrize("name", ["gelu", "tanh", "sigmoid"])
def test_at_the_tangent_point_the_lines_are_nearly_the_best_that_a_linear_program_finds(name):
    rng = np.random.default_rng(0)
    centre, (below, above) = rng.normal(0, 1.5, 40), rng.uniform(0.1, 3, (2, 40))
    lines = relax(activation_of(name), centre, below, above, np.zeros(40))
    best = np.zeros(40)
    for k, change in enumerate(np.linspace(-below, above, 200).T):
        moved = function(name, centre[k] + change) - function(name, centre[k : k + 1])
        constraints = np.column_stack([change, -np.ones(200)])
        for sign in (1, -1):
            best[k] += optimize.linprog([0, 1], constraints, sign * moved, bounds=(None, None)).fun
    assert (lines.lower_gap + lines.upper_gap <= 1.1 * best + 1e-3).all()


@pytest.mark.parametrize("name", ["gelu", "tanh", "sigmoid"])
def test_on_an_interval_of_rounding_size_both_lines_are_the_tangent(name):
    centre, width = np.linspace(-3, 3, 61), np.full(61, 1e-15)
    lines = relax(activation_of(name), centre, width, width, np.zeros(61))
    for slope in (lines.lower_slope, lines.upper_slope):
        assert slope == pytest.approx(derivatives(name, centre)[1])


@pytest.mark.parametrize("leak", [-2, 0.2, 1, 3])
def test_the_lines_enclose_leaky_relu_whatever_its_leak(leak):
    centre, below, above, point = intervals(0, 3000)
    lines, change = relax(LeakyReLU(leak), centre, below, above, point), np.linspace(-below, above, 300)
    moved = np.diff([np.where(z > 0, z, leak * z) for z in (centre + 0 * change, centre + change)], axis=0)
    rounding = 2e-14 * (1 + np.abs(centre) + np.abs(change))
    assert (lines.lower_slope * change - lines.lower_gap <= moved + rounding).all()
    assert (moved - rounding <= lines.upper_slope * change + lines.upper_gap).all()
