import numpy as np
import pytest
from scipy import stats

import uamp
from uamp._util.clopper_pearson import clopper_pearson_lower


def threshold_problem(positions):
    """Isolated nodes with one feature, in class 1 where it is positive: the true radius is its magnitude."""
    model = uamp.GCN.from_weights([([[0, 1]], None)])
    return model, uamp.Graph.from_edges([], len(positions)), np.array(positions)[:, None]


@pytest.mark.parametrize("successes", [0, 1, 60, 99, 100])
def test_the_confidence_bound_is_scipys_exact_one(successes):
    expected = stats.binomtest(successes, 100, alternative="greater").proportion_ci(0.95).low
    assert clopper_pearson_lower(np.array([successes]), 100, 0.05) == pytest.approx([expected])


def test_radii_approach_the_distance_to_a_linear_boundary_and_stop_at_3_43_sigma():
    certificate = uamp.smooth(*threshold_problem([0.5, -0.3, 40]), sigma=0.5)
    assert certificate.label.tolist() == [1, 0, 1]
    assert certificate.radius == pytest.approx([0.5, 0.3, 3.43 * 0.5], abs=0.04)
    assert certificate.radius[2] == pytest.approx(0.5 * stats.norm.ppf(0.05 ** (1 / 9900)))
    assert (certificate.method, certificate.guarantee) == ("cohen", "statistical")


def test_the_radius_is_too_large_as_often_as_delta_allows():
    certificate = uamp.smooth(*threshold_problem([1.0] * 3000), sigma=1, delta=0.1, draws=1000)
    assert 0.06 < np.mean(certificate.radius > 1) < 0.1 + 3 * np.sqrt(0.09 / 3000)


def test_smoothing_abstains_on_the_boundary():
    certificate = uamp.smooth(*threshold_problem([5.0, 0.0]), sigma=1, delta=1e-6, nodes=[1])
    assert (certificate.nodes.tolist(), certificate.label.tolist()) == ([1], [-1])
    assert certificate.radius.tolist() == [0]


def test_an_exact_tie_goes_to_the_first_class_as_in_the_model():
    model = uamp.GCN.from_weights([([[0, 1, 1]], None)])
    assert uamp.smooth(model, uamp.Graph.from_edges([], 1), [[40.0]], sigma=1).label.tolist() == [1]


def test_a_margin_far_below_single_precision_keeps_its_radius():
    model = uamp.GCN.from_weights([([[0, 1]], [1, 0])])
    certificate = uamp.smooth(model, uamp.Graph.from_edges([], 1), [[1 + 1e-10]], sigma=1e-10)
    assert certificate.label.tolist() == [1]
    assert certificate.radius == pytest.approx([1e-10], rel=0.1, abs=0)


def test_too_few_draws_get_the_number_needed():
    problem = threshold_problem([40.0])
    with pytest.raises(ValueError, match="use at least 5"):
        uamp.smooth(*problem, sigma=1, draws=4)
    assert uamp.smooth(*problem, sigma=1, draws=5).radius > 0


@pytest.mark.parametrize("sigma", [0, -1, np.nan, [1, 2]])
def test_sigma_must_be_one_positive_number(sigma):
    with pytest.raises(ValueError, match="sigma must be"):
        uamp.smooth(*threshold_problem([1.0]), sigma=sigma)
