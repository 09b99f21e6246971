import numpy as np
import pytest
from scipy import stats

from uamp.generalization.inductive.concentration import (
    check_by_simulation,
    log_deviation_bound,
    simulate_deviations,
)


def test_at_the_threshold_eq_157_equals_delta():
    s = np.exp(log_deviation_bound(log_cells=np.log(6), colours=3, sample_size=500, delta=0.1))
    assert 2**7 * np.exp(-(s**2) * 500 / (2 * 3)) == pytest.approx(0.1)


def test_the_simulation_follows_the_binomial_law_of_its_cliques():
    deviations = simulate_deviations(
        cells=2, colours=5, cliques=20, trials=20_000, rng=np.random.default_rng(0)
    )
    assert np.mean(deviations > 0.35) == pytest.approx(2 * stats.binom.sf(13, 20, 0.5), abs=0.01)


def test_lemma_1_holds_in_every_simulated_case_and_would_not_without_chi():
    rows = list(check_by_simulation(delta=0.05, trials=2000, seed=0))
    assert all(row["exceeded"] <= 0.05 for row in rows)
    assert all(row["exceeded_without_chi"] > 0.05 for row in rows if row["chi"] == 20)


def test_lemma_1_holds_for_overlapping_windows_and_unequal_cells():
    normal = np.random.default_rng(0).normal(size=(2000, 403))
    windows = np.lib.stride_tricks.sliding_window_view(normal, 4, axis=1).sum(axis=-1) / 2
    edges = np.array([-np.inf, -1, 0.3, np.inf])
    shares = np.array([np.histogram(sample, edges)[0] for sample in windows]) / 400
    deviations = np.abs(shares - np.diff(stats.norm.cdf(edges))).sum(axis=1)
    bound = np.exp(log_deviation_bound(log_cells=np.log(3), colours=4, sample_size=400, delta=0.05))
    assert np.quantile(deviations, 0.95) < bound < 3 * np.quantile(deviations, 0.95)
