import numpy as np
import pytest
from scipy import sparse

from uamp.moments.covariance.sparse.blocks import SparseCovariance

# The kernels take 16 entries at a time: these end a row or a block before, at and after that.
WIDTHS = [1, 2, 3, 4, 5, 15, 16, 17, 33]


def random_pairs(width):
    pattern = sparse.diags_array([1.0, 1.0, 1.0], offsets=[-2, 0, 2], shape=(5, 5)).tocsr().astype(bool)
    pairs = sparse.triu(pattern, format="csr")
    return SparseCovariance(pairs, np.random.default_rng(width).normal(size=(width, width, pairs.nnz)).T)


@pytest.mark.parametrize("width", WIDTHS)
def test_a_weight_mixes_each_block_at_any_two_widths(width):
    for outputs in WIDTHS:
        cov, weight = random_pairs(width), np.random.default_rng(0).normal(size=(outputs, width)).T
        expected = weight.T @ cov.blocks @ weight
        np.testing.assert_allclose(cov.linear_map(weight).blocks, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("width", WIDTHS)
def test_an_activation_takes_rows_from_the_first_node_and_columns_from_the_second(width):
    cov = random_pairs(width)
    slope, curvature = np.random.default_rng(0).normal(size=(2, 5, width))
    i, j = cov.endpoints()
    expected = np.einsum("pc,pd,pcd->pcd", slope[i], slope[j], cov.blocks)
    expected += np.einsum("pc,pd,pcd->pcd", curvature[i], curvature[j], cov.blocks**2) / 2
    np.testing.assert_allclose(cov.activate(slope, curvature).blocks, expected, rtol=0, atol=1e-13)
