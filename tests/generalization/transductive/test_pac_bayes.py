from math import comb, exp, log

import numpy as np
import pytest
from scipy import special, stats

from uamp.datasets.synthetic import planted_partition
from uamp.generalization.transductive.pac_bayes import PacBayesEvidence, pac_bayes_bound, split_cost
from uamp.generalization.transductive.posterior import GaussianNetwork
from uamp.graphs.dataset import Dataset
from uamp.graphs.graph import Graph
from uamp.models.architectures.gcn import GCN, SGC
from uamp.noise.kinds import IndependentNoise


def entropy(p):
    return special.entr(p) + special.entr(1 - p)


def divergence(a, b, m, u):
    """As entropy lost by splitting, which the code does not use."""
    return (m + u) * entropy((m * a + u * b) / (m + u)) - m * entropy(a) - u * entropy(b)


@pytest.mark.parametrize(("m", "u"), [(1, 1), (5, 9), (12, 4)])
def test_the_split_cost_is_the_largest_exponential_moment(m, u):
    moments = np.zeros(m + u + 1)
    for k, j in np.ndindex(m + 1, u + 1):
        moments[k + j] += comb(m, k) * comb(u, j) / comb(m + u, k + j) * exp(divergence(k / m, j / u, m, u))
    assert split_cost(m, u, 0.05) == pytest.approx(log(moments.max() / 0.05))


@pytest.mark.parametrize(("error", "kl"), [(0, 0), (0.2, 3), (0.6, 10)])
def test_the_bound_spends_exactly_the_budget(error, kl):
    bound = pac_bayes_bound(error, kl, 100, 300, 0.05)
    assert bound > error
    assert divergence(error, bound, 100, 300) == pytest.approx(kl + split_cost(100, 300, 0.05))


@pytest.mark.parametrize(("error", "kl"), [(1, 0), (0.1, 1e4)])
def test_a_hopeless_bound_is_one(error, kl):
    assert pac_bayes_bound(error, kl, 100, 300, 0.05) == 1


def test_the_priors_on_offer_and_the_draws_are_paid_for():
    def bound(draws, priors):
        return PacBayesEvidence(np.full(draws, 0.2), 1.0, priors, 100, 300).bound(0.05)

    known_error = pac_bayes_bound(0.2, 1 + log(8), 100, 300, 0.05)
    assert known_error < bound(100_000, priors=8) < known_error + 0.002
    assert bound(100, priors=8) > known_error + 0.05


def test_the_bound_holds_for_the_best_of_many_models_and_fails_without_the_kl():
    """The prior is uniform on linear models, whose errors under noise have a closed form."""
    rng = np.random.default_rng(0)
    data = planted_partition(group_size=30, degree_within=0.5, degree_between=0.5, features=1, mean=0, seed=0)
    operator, models = data.graph.normalised_adjacency().toarray(), 20_000
    weights = rng.normal(size=(200, models))
    margins = operator @ rng.normal(size=(60, 200)) @ weights * (1 - 2 * data.labels[:, None])
    stds = 0.02 * np.outer(np.linalg.norm(operator, axis=1), np.linalg.norm(weights, axis=0))
    probabilities = stats.norm.cdf(-margins / stds)
    failures = np.zeros(2)
    for _ in range(100):
        held_out = rng.permutation(60) < 30
        errors = held_out @ probabilities / 30
        # A posterior may depend on anything, so this one is the worst case.
        test_errors = probabilities.sum(axis=0) / 30 - errors
        worst = (test_errors - errors).argmax()
        bounds = [pac_bayes_bound(errors[worst], kl, 30, 30, 0.05) for kl in (log(models), 0)]
        failures += test_errors[worst] > np.array(bounds)
    assert failures[0] <= 0.05 * 100 < failures[1]


def test_the_kl_counts_weights_and_biases():
    prior = GCN.from_weights([([[1.0, 2.0]], [0.0, 0.0]), ([[1.0], [1.0]], [0.0])])
    mean = GCN.from_weights([([[1.3, 2.0]], [0.0, -0.4]), ([[1.0], [1.0]], [1.2])])
    assert GaussianNetwork(mean, 0.5).kl_from(prior) == pytest.approx(1.3**2 / (2 * 0.25))


def test_each_draw_has_fresh_weights_biases_and_noise():
    data = Dataset(Graph.from_edges([[0, 0]], 2), np.array([[5.0], [1.0]]), np.array([1, 0]))
    posterior = GaussianNetwork(SGC.from_weights([[1.0, 0.0]], hops=2), 0.4)
    rates = posterior.error_rates(data, IndependentNoise(0.7), np.array([1]), 4000, np.random.default_rng(0))
    # Given the noisy feature x, the margin is N(x, 2 std^2 (x^2 + 1)).
    expected = stats.norm(1, 0.7).expect(lambda x: stats.norm.cdf(-x / (0.4 * np.sqrt(2 * (x**2 + 1)))))
    assert rates.mean() == pytest.approx(expected, abs=0.015)
    assert abs(np.corrcoef(rates[1:], rates[:-1])[0, 1]) < 0.05
