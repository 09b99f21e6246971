import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

import oracle
from uamp.activations import ACTIVATIONS
from uamp.activations.leaky_relu import LeakyReLU


@pytest.mark.parametrize("name", ["gelu", "tanh", "sigmoid", "elu", "gelu_tanh", "silu", "softplus"])
@pytest.mark.parametrize("std", [1e-6, 0.05, 1, 7, 300, 1e5])
def test_expectations_match_adaptive_quadrature_at_any_variance(name, std):
    for mean in [-12, -1.3, 0, 0.4, 3, std]:

        def integrand(z, mean=mean):
            return oracle.derivatives(name, mean + std * z) * oracle.normal_pdf(z)

        bends = [z for z in (np.array([-40, -3, 0, 3, 40]) - mean) / std if abs(z) < 9]
        expected, _ = integrate.quad_vec(integrand, -9, 9, points=bends, epsabs=1e-10, epsrel=1e-13)
        actual = ACTIVATIONS[name].expected(np.array([float(mean)]), np.array([std**2]))
        np.testing.assert_allclose(np.ravel(actual), expected, rtol=1e-10, atol=1e-7)


@pytest.mark.parametrize("std", [1e-100, 1, 1e100])
def test_relus_far_tails_are_zero_and_not_tiny_at_no_cost_in_accuracy(std):
    z = np.linspace(-45, 45, 1801)
    value, slope, curvature = ACTIVATIONS["relu"].expected(z * std, np.full_like(z, std**2))
    cdf, pdf = stats.norm.cdf(z), stats.norm.pdf(z)
    scaled = np.array([value / std, slope, curvature * std])
    np.testing.assert_allclose(scaled, [z * cdf + pdf, cdf, pdf], rtol=1e-10, atol=1e-31)
    assert scaled[scaled != 0].min() > 1e-40


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_function_is_the_same_in_numpy_and_jax(name):
    x = np.linspace(-30, 30, 601)
    np.testing.assert_allclose(ACTIVATIONS[name].function(x), oracle.function(name, x), atol=1e-14)
    np.testing.assert_allclose(
        ACTIVATIONS[name].function(jnp.asarray(x)), oracle.function(name, x), atol=1e-5
    )


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_lipschitz_constant_is_the_steepest_slope(name):
    x = np.linspace(-12, 12, 24001)
    steepest = np.abs(np.diff(oracle.function(name, x)) / np.diff(x)).max()
    assert ACTIVATIONS[name].lipschitz - 1e-3 < steepest <= ACTIVATIONS[name].lipschitz + 1e-12


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_slope_the_inflections_and_the_image_are_the_functions(name):
    activation, x = ACTIVATIONS[name], np.linspace(-6, 6, 12_000)
    values = oracle.function(name, x)
    quotient = (oracle.function(name, x + 1e-6) - oracle.function(name, x - 1e-6)) / 2e-6
    np.testing.assert_allclose(activation.slope(x), quotient, atol=1e-8)
    turns = x[1:][np.diff(oracle.derivatives(name, x)[2] >= 0)]
    assert list(activation.inflections) == pytest.approx(list(turns), abs=1e-3)
    assert activation.image[0] <= values.min() < values.max() <= activation.image[1]
    assert name == "leaky_relu" or values.min() - 0.01 < activation.image[0]
    assert activation.starts_convex == (oracle.derivatives(name, np.array(-3.0))[2] >= 0)


@pytest.mark.parametrize("leak", [-1, 0.2, 3])
def test_leaky_relus_expectations_are_those_of_its_two_halves(leak):
    mean, variance = np.array([-1.0, 0.3]), np.array([2.0, 0.5])
    above, below = (oracle.expectations("relu", sign * mean, variance) for sign in (1, -1))
    expected = above + leak * below * [[-1], [1], [-1]]
    np.testing.assert_allclose(LeakyReLU(leak).expected(mean, variance), expected, rtol=1e-8)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_no_slope_changes_faster_than_the_smoothness(name):
    x, smoothness = np.linspace(-12, 12, 24001), ACTIVATIONS[name].smoothness
    fastest = np.abs(np.diff(oracle.function(name, x), 2)).max() / 1e-3**2
    assert min(0.99 * smoothness, 100) < fastest <= smoothness + 1e-8
