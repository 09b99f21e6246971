from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg

import uamp
from oracle import node_blocks
from uamp.paper.metrics.moment_errors import bures_distance, moment_errors


def test_w2_matches_the_textbook_formula():
    a, b = (factor @ factor.T for factor in np.random.default_rng(0).normal(size=(2, 6, 9)))
    root = linalg.sqrtm(a)
    expected = np.sqrt(np.trace(a + b - 2 * linalg.sqrtm(root @ b @ root)))
    assert bures_distance(a, b) == (pytest.approx(expected), 0)


def test_w2_between_gaussians_on_lines_is_the_distance_between_their_directions():
    u, v = np.array([1.0, 2, 0]), np.array([2.0, 1, 2])
    assert bures_distance(np.outer(u, u), np.outer(v, v)) == (pytest.approx(np.linalg.norm(u - v)), 0)
    assert bures_distance(np.zeros((3, 3)), np.outer(v, v)) == (pytest.approx(3), 0)


@pytest.mark.parametrize("form", [np.array, np.diag])
def test_w2_clips_and_counts_negative_eigenvalues(form):
    assert bures_distance(form([-1.0, 1]), form([9.0, 25])) == (pytest.approx(5), 1)


def test_errors_use_the_whole_matrix_only_where_both_have_it():
    def moments(mean, cov):
        blocks = node_blocks(cov, 1)
        return uamp.Moments(method="t1", nodes=np.arange(2), mean=np.array(mean), node_cov=blocks, cov=cov)

    ours, reference = moments([[3.0], [4]], np.full((2, 2), 4.0)), moments([[0.0], [0]], np.eye(2))
    whole, blockwise = moment_errors(ours, reference), moment_errors(replace(ours, cov=None), reference)
    assert whole["mean_l2"] == 5
    assert whole["cov_frobenius"] == pytest.approx(np.sqrt(50))
    assert whole["node_cov_frobenius"] == pytest.approx(np.sqrt(18))
    assert whole["w2"] == pytest.approx(np.sqrt(25 + (np.sqrt(8) - 1) ** 2 + 1))
    assert (blockwise["cov_frobenius"], blockwise["w2_covariance"]) == (None, "diagonal")
    assert blockwise["w2"] == pytest.approx(np.sqrt(25 + 2))
