import numpy as np
import pytest

from oracle import assert_close
from uamp.datasets.splits import random_split
from uamp.datasets.svd import reduce_features
from uamp.datasets.synthetic import planted_partition, synthetic_noise
from uamp.noise.kinds import relative_noise

PAPER = {"group_size": 128, "degree_within": 8, "degree_between": 4, "features": 3, "mean": 2}


@pytest.mark.parametrize("shape", [(60, 25), (25, 60)])
def test_reduction_gives_unwhitened_principal_components_with_fixed_signs(shape):
    rng = np.random.default_rng(0)
    features = rng.random(shape)
    left, values, _ = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
    reduced = reduce_features(features, 5)
    assert_close(np.abs(reduced), np.abs(left * values)[:, :5])
    order = rng.permutation(shape[0])
    assert_close(reduce_features(features[order], 5), reduced[order])


def test_more_components_than_features_are_refused():
    with pytest.raises(ValueError, match="reduce to 1 to 3 components, not 5"):
        reduce_features(np.ones((10, 4)), 5)


def test_relative_noise_scales_with_each_entrys_magnitude():
    assert relative_noise(np.array([[-2.0, 0, 4]]), 0.25).std.tolist() == [[0.5, 0, 1]]


def test_a_split_has_the_asked_share_and_both_sides():
    assert random_split(10_000, 0.25, seed=0).mean() == pytest.approx(0.25, abs=0.015)
    with pytest.raises(ValueError, match="no training node"):
        random_split(5, 1e-9, seed=0)


def test_the_planted_partition_is_undirected_with_the_expected_degrees():
    data = planted_partition(**PAPER, seed=0)
    adjacency = data.graph.adjacency().toarray()
    assert np.array_equal(adjacency, adjacency.T)
    assert adjacency[:128, :128].sum() / 128 == pytest.approx(8, abs=1)
    assert adjacency[:128, 128:].sum() / 128 == pytest.approx(4, abs=0.6)
    assert data.features[[0, 255]].tolist() == [[2, 2, 2], [-2, -2, -2]]


@pytest.mark.parametrize(("sigma", "rho", "gamma"), [(0.25, 0, 0), (0.25, 0.5, 0), (1, 0.5, 1.5)])
def test_the_papers_three_noises_have_a_mean_deviation_of_a_quarter(sigma, rho, gamma):
    graph = planted_partition(**PAPER, seed=0).graph
    noise = synthetic_noise(3, sigma=sigma, rho=rho, gamma=gamma).on(
        graph, np.arange(256), np.zeros((256, 3))
    )
    assert noise.mean_std() == pytest.approx(0.25, abs=0.01)
    block = noise.blocks()[0]
    assert block[0, 1] / block[0, 0] == rho
