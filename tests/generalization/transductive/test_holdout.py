import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from itertools import combinations
from math import comb

import numpy as np
import pytest
from scipy import stats

import uamp
from uamp.datasets.synthetic import planted_partition
from uamp.errors import UampError
from uamp.generalization.transductive.holdout import holdout_bound, shortfall_bound, tail_bound
from uamp.generalization.transductive.monte_carlo import mean_upper_bound
from uamp.graphs.graph import Graph
from uamp.models.architectures.gcn import SGC
from uamp.noise.kinds import GraphCoupledNoise, IndependentNoise

NODES = 80
DATA = planted_partition(group_size=40, degree_within=3, degree_between=1, features=1, mean=0.3, seed=0)
FEATURES = DATA.features + np.random.default_rng(1).normal(size=(NODES, 1))
MODEL = SGC.from_weights([[1.0, 0.0]], hops=1)
HELD_OUT, TEST = np.arange(0, NODES, 2), np.arange(1, NODES, 2)


def bound_of(**changes):
    arguments = {"model": MODEL, "graph": DATA.graph, "features": FEATURES, "noise": IndependentNoise(0.3)}
    arguments |= {"labels": DATA.labels, "held_out": HELD_OUT, "test": TEST, "draws": 200}
    return holdout_bound(**arguments | changes)


def error_probabilities(noise_cov):
    """The margin of a linear model is Gaussian."""
    operator = DATA.graph.normalised_adjacency().toarray()
    margins = (operator @ FEATURES)[:, 0] * (1 - 2 * DATA.labels)
    return stats.norm.cdf(-margins / np.sqrt(np.diag(operator @ noise_cov @ operator.T)))


def failure_rate(bound, probabilities, held_out, delta):
    """Over all splits."""
    test = len(probabilities) - held_out
    sums = np.array([sum(chosen) for chosen in combinations(probabilities, held_out)]).round(9)
    values, counts = np.unique(sums, return_counts=True)
    bounds = np.array([bound(value.item(), held_out, test, delta) for value in values])
    return counts[(sum(probabilities) - values) / test > bounds + 1e-8].sum() / len(sums)


@pytest.mark.parametrize("errors", [0, 1, 7, 19, 20])
def test_the_tail_bound_inverts_the_hypergeometric_tail(errors):
    def tail(wrong):
        ways = sum(comb(wrong, k) * comb(70 - wrong, 20 - k) for k in range(errors + 1))
        return Fraction(ways, comb(70, 20))

    most_wrong = max(wrong for wrong in range(71) if tail(wrong) > Fraction(1, 20))
    assert tail_bound(errors, 20, 50, 0.05) == (most_wrong - errors) / 50


def test_the_tail_bound_holds_over_all_splits_and_one_node_less_does_not():
    def too_small(errors, held_out, test, delta):
        return tail_bound(errors, held_out, test, delta) - 1 / test

    populations = [[1] * wrong + [0] * (14 - wrong) for wrong in range(15)]
    assert max(failure_rate(tail_bound, nodes, 6, 0.1) for nodes in populations) <= 0.1
    assert max(failure_rate(too_small, nodes, 6, 0.1) for nodes in populations) > 0.1


@pytest.mark.parametrize("wrong", [9, 20, 45])
def test_the_shortfall_bound_inverts_the_mean_of_the_lowest_counts(wrong):
    quantiles = stats.hypergeom(60, wrong, 25)
    levels = (np.arange(100_000) + 0.5) / 100_000 * 0.05
    shortfall = np.searchsorted(quantiles.cdf(np.arange(26)), levels).mean()
    assert shortfall_bound(shortfall, 25, 35, 0.05) == pytest.approx((wrong - shortfall) / 35, abs=1e-5)


@pytest.mark.parametrize("levels", [(0, 1), (0.01, 0.99), (0.3, 1), (0, 0.6)])
def test_the_shortfall_bound_holds_over_all_splits(levels):
    for wrong in range(0, 14, 2):
        probabilities = [levels[1]] * wrong + [0.5] + [levels[0]] * (13 - wrong)
        assert failure_rate(shortfall_bound, probabilities, 6, 0.2) <= 0.2


def test_the_shortfall_bound_grows_with_the_errors_up_to_one():
    bounds = [shortfall_bound(errors, 10, 7, 0.05) for errors in np.linspace(0, 10, 41)]
    assert np.diff(bounds).min() >= -1e-12
    assert bounds[-1] == 1


@pytest.mark.parametrize("mean", [0.03, 0.5, 0.9])
def test_the_sampling_bound_covers_the_mean_when_all_nodes_err_together(mean):
    bounds = np.array([mean_upper_bound((np.arange(60) < count) * 1.0, 0.05) for count in range(61)])
    assert stats.binom.pmf(np.arange(61), 60, mean)[bounds < mean].sum() <= 0.05


def test_the_sampling_bound_gains_from_a_low_variance():
    rates = np.random.default_rng(0).uniform(0.29, 0.31, 4000)
    hoeffding = np.sqrt(np.log(1 / 0.0025) / (2 * 4000))
    assert 0 < mean_upper_bound(rates, 0.0025) - rates.mean() < hoeffding / 10


def test_without_noise_the_bound_is_the_exact_one():
    errors = (MODEL(DATA.graph, FEATURES).argmax(axis=1) != DATA.labels)[HELD_OUT].sum()
    most_wrong = np.flatnonzero(stats.hypergeom.cdf(errors, NODES, np.arange(NODES + 1), 40) > 0.05).max()
    result = bound_of(noise=IndependentNoise(0))
    assert (result.bound, result.held_out_error, result.exact) == (
        (most_wrong - errors) / 40,
        errors / 40,
        True,
    )


def test_noise_on_the_test_nodes_alone_rules_out_the_exact_bound():
    noise = IndependentNoise(np.isin(np.arange(NODES), TEST)[:, None] * 1.0)
    assert not bound_of(graph=Graph.from_edges([[0, 2]], NODES), noise=noise).exact


def test_the_held_out_error_is_that_of_the_gaussian_margins():
    expected = error_probabilities(np.eye(NODES))[HELD_OUT].mean()
    result = bound_of(noise=IndependentNoise(1), draws=10_000)
    assert result.held_out_error == pytest.approx(expected, abs=0.003)


def test_few_draws_are_paid_for():
    assert bound_of(draws=1).bound == 1
    assert bound_of(draws=30).bound > bound_of(draws=3000).bound + 0.05


def test_the_bound_holds_over_random_splits_under_coupled_noise_and_half_its_margin_does_not():
    noise = GraphCoupledNoise([[0.02]], coupling=2)
    probabilities = error_probabilities(0.02 * np.linalg.inv(np.eye(NODES) + 2 * DATA.graph.laplacian()))
    rng = np.random.default_rng(0)
    failures = np.zeros(2)
    for seed in range(100):
        held_out, test = np.split(rng.permutation(NODES), [30])
        result = bound_of(noise=noise, held_out=held_out, test=test, delta=0.1, draws=500, seed=seed)
        too_small = (result.bound + result.held_out_error) / 2
        failures += probabilities[test].mean() > np.array([result.bound, too_small])
    assert failures[0] <= 0.1 * 100 < failures[1]


@pytest.mark.parametrize("unknown", [-1, np.nan, None])
def test_only_the_held_out_labels_are_read(unknown):
    mask = np.isin(np.arange(NODES), HELD_OUT)
    assert bound_of(labels=np.where(mask, DATA.labels, unknown), held_out=mask) == bound_of()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"test": [1, 2]}, "both have node 2"),
        ({"test": None}, "test must be node numbers"),
        ({"test": [NODES]}, "test: .* does not exist"),
        ({"held_out": []}, "held_out: .* at least one node"),
        ({"held_out": [4, 0, 4]}, "node 4 more than once"),
        ({"labels": DATA.labels[HELD_OUT]}, "one for each node"),
        ({"labels": DATA.labels - 1}, "node 0 has the label -1"),
        ({"labels": DATA.labels + 0.5}, "classes are 0 to 1"),
        ({"labels": ["cat"] * NODES}, "real numbers"),
        ({"labels": np.ma.masked_equal(DATA.labels, 1)}, "must be finite"),
        ({"model": replace(SGC.from_weights([[1.0]], hops=1), regression=True)}, "has no labels"),
        ({"model": "gcn"}, "model must be"),
        ({"graph": None}, "graph must"),
        ({"delta": 1}, "delta"),
        ({"draws": 0}, "draws"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(UampError, match=message):
        bound_of(**changes)


def test_the_hold_out_bound_does_not_import_jax():
    probe = "import sys, uamp.generalization.transductive.holdout; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "False\n"


@pytest.mark.parametrize(
    ("opaque", "noise", "error"),
    [
        (True, uamp.IndependentNoise(0), 0),
        (True, uamp.IndependentNoise(1), 0.2398),  # Phi(-1 / sqrt(2))
        (True, uamp.FlipNoise(0.3), 0.51),  # Only the draw without a flip is right, since a tie is wrong.
        (False, uamp.EdgeNoise(0.3), 0),
    ],
)
def test_a_model_that_can_only_be_run_gets_a_bound(opaque, noise, error):
    graph, labels = uamp.Graph.from_edges([[0, 1]], 60), np.ones(60, int)
    model = uamp.from_function(lambda x: x, graph) if opaque else uamp.GCN.from_weights([(np.eye(2), None)])
    split = {"held_out": np.arange(30), "test": np.arange(30, 60)}
    found = uamp.holdout_bound(model, graph, np.eye(2)[labels], noise, labels, **split, draws=200)
    assert found.held_out_error == pytest.approx(error, abs=0.025)
    assert error < found.bound < error + 0.4
    assert found.exact == (opaque and not error)
