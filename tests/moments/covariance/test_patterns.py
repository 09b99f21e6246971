import numpy as np
import pytest
from scipy import sparse

import uamp
from uamp.models.receptive.field import receptive_field
from uamp.moments.covariance.patterns import plan_patterns


def kept_pairs(operator, hops):
    patterns = plan_patterns([sparse.csr_array(operator)] * hops, coupled=False, whole=False, layout="auto")
    return [None if pattern is None else pattern.nnz for pattern in patterns]


def test_a_ring_keeps_the_pairs_within_reach_of_the_nearer_end():
    ring = sum(np.roll(np.eye(100), shift, axis=1) for shift in (-1, 0, 1))
    assert kept_pairs(ring, 4) == [100, 500, 900, 500, 100]


@pytest.mark.parametrize("outward", [True, False])
def test_a_one_way_hub_does_not_make_all_pairs_matter(outward):
    star = np.eye(100)
    star[:, 0] = 1
    assert kept_pairs(star if outward else star.T, 2) == [100, 298, 100]


def test_the_dense_layout_takes_over_where_most_pairs_matter():
    assert kept_pairs(np.ones((100, 100)), 3) == [100, 10_000, None, 100]


def test_one_nodes_many_sources_are_not_made_dense():
    """Its neighbours all share it, but their thousands of independent sources need a block each."""
    children = np.arange(1, 2551)
    tree = uamp.Graph.from_edges(np.column_stack([children, (children - 1) // 50]), 2551)
    field = receptive_field(
        uamp.GCN.from_weights([(np.eye(2), None)] * 2),
        tree,
        np.ones((2551, 2)),
        uamp.IndependentNoise(1),
        [0],
    )
    patterns = plan_patterns(field.operators, coupled=False, whole=False, layout="auto")
    assert all(pattern is not None and pattern.nnz <= 51**2 for pattern in patterns)
