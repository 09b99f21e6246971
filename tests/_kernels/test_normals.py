import numpy as np
import pytest
from scipy import stats

from uamp._kernels.normals import _sfc64, fill_normal


def test_the_random_bits_are_numpys_sfc64():
    generator = np.random.SFC64(0)
    state = generator.state["state"]["state"]
    for expected in generator.random_raw(100):
        bits, *state = _sfc64(*map(np.uint64, state))
        assert bits == expected


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_numbers_are_normal_in_the_bulk_and_in_both_tails(dtype):
    normals = fill_normal(np.random.default_rng(0), np.empty(10_000_000, dtype)).astype(float)
    counts, edges = np.histogram(normals, bins=450, range=(-4.5, 4.5))
    observed = [np.sum(normals < -4.5), *counts, np.sum(normals > 4.5)]
    expected = len(normals) * np.diff(stats.norm.cdf([-np.inf, *edges, np.inf]))
    assert stats.chisquare(observed, expected).pvalue > 0.001
    tail = np.abs(normals[np.abs(normals) > 3.6])
    assert stats.kstest(tail, stats.truncnorm(3.6, np.inf).cdf).pvalue > 0.001


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_neither_neighbours_nor_successive_calls_are_correlated(dtype):
    rng = np.random.default_rng(0)
    columns = np.hstack([fill_normal(rng, np.empty((250_000, 4), dtype)) for _ in range(2)])
    columns = np.hstack(np.split(columns, 2)) if dtype == np.float32 else columns  # Box and Muller's pairs.
    correlation = np.corrcoef(np.hstack([columns, columns**2]).T)
    assert np.abs(correlation - np.eye(len(correlation))).max() < 0.015
