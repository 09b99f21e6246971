from itertools import product

import numpy as np
import pytest
from scipy import sparse

import uamp
from oracle import NOISES, random_case
from uamp.generalization.distance.convolved import convolve
from uamp.generalization.inductive.covering import Cover, covering_exponent
from uamp.generalization.inductive.gap import dependency_graph, greedy_colouring


def test_eq_121_gives_the_papers_synthetic_k_which_is_under_one_ball_a_class():
    assert 2 * np.exp(covering_exponent(0.99, 3)) == pytest.approx(1.97, abs=0.01)
    assert uamp.log_covering_number(0.99, features=3, classes=2) == pytest.approx(np.log(2))


def test_at_eps_one_over_e_the_logarithms_in_eq_121_drop_out():
    theta = 5 * (5 + np.log(5) + np.log(np.log(5)))
    expected = 3**5 * np.e * theta * np.e**5 * (6 + np.log(3**6 * 2**7 * theta))
    assert uamp.log_covering_number(1 / np.e, features=5) == pytest.approx(expected)
    assert uamp.log_covering_number(1 / np.e, features=5, classes=7) - expected == pytest.approx(
        np.log(7), 1e-6
    )


@pytest.mark.parametrize("features", [1, 2, 5])
def test_the_covering_number_never_grows_with_eps(features):
    logs = [uamp.log_covering_number(eps, features=features) for eps in np.geomspace(1e-9, 0.999, 60)]
    assert np.isfinite(logs).all()
    assert (np.diff(logs) <= 0).all()


@pytest.mark.parametrize("eps", [0, 1, -0.5, np.nan])
def test_an_eps_outside_the_formulas_range_is_refused(eps):
    with pytest.raises(ValueError, match="eps"):
        uamp.log_covering_number(eps, features=3)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("eps", [0.3, 1, 100])
def test_the_centres_are_separated_and_cover_each_class(noise, eps):
    case, labels = random_case(0, noise=noise, nodes=40), np.arange(40) % 3
    arguments = case.arguments[1:]
    cover = Cover.of(convolve(*arguments[:2], case.noise_field, 2, np.arange(40)), labels, smallest_eps=0.3)
    centres = cover.centres[cover.gaps > eps]
    d = np.where(labels[:, None] == labels, uamp.fcd(*arguments), np.inf)
    assert len(centres) == cover.size(eps) >= 3
    assert d[centres].min(axis=0).max() <= eps
    assert (d[np.ix_(centres, centres)][np.triu_indices(len(centres), 1)] > eps).all()


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("hops", [1, 2])
def test_nodes_depend_on_each_other_where_their_covariance_is_not_zero(noise, hops):
    case, nodes = random_case(0, noise=noise), np.arange(1, 14, 2)
    graph, field = case.arguments[1], case.noise_field
    width = case.features.shape[1]
    between = np.eye(14) if noise != "coupled" else case.input_cov[::width, ::width]
    power = np.linalg.matrix_power(case.operator, hops)[nodes]
    assert np.array_equal(
        dependency_graph(graph, field, hops, nodes).toarray(), power @ between @ power.T != 0
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_greedy_colouring_is_proper_and_at_most_one_above_the_chromatic_number_on_small_graphs(seed):
    upper = np.triu(np.random.default_rng(seed).random((6, 6)) < 0.5, 1)
    first, second = np.nonzero(upper)
    colours = greedy_colouring(sparse.csr_array(upper | upper.T | np.eye(6, dtype=bool)))
    every = np.array(list(product(range(6), repeat=6)))
    fewest = every[(every[:, first] != every[:, second]).all(axis=1)].max(axis=1).min()
    assert (colours[first] != colours[second]).all()
    assert fewest <= colours.max() <= fewest + 1
