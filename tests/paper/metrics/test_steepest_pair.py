from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist

import uamp
from oracle import random_case
from uamp.graphs.dataset import Dataset
from uamp.paper.metrics import steepest_pair
from uamp.paper.metrics.pair_distances import draw_clouds
from uamp.paper.metrics.steepest_pair import steepest_ratio


def problem(seed):
    case = random_case(seed, noise="independent", degree=3)
    weight = np.random.default_rng(seed).normal(size=(case.features.shape[1], 3))
    data = Dataset(case.arguments[1], case.features, np.zeros(len(case.features), int))
    return case, uamp.SGC.from_weights(weight, hops=2), data


def w1(first, second):
    cost = cdist(first, second)
    return cost[linear_sum_assignment(cost)].mean()


@pytest.mark.parametrize("seed", range(3))
def test_solving_a_few_ranked_pairs_gives_the_maximum_over_all(seed, monkeypatch):
    monkeypatch.setattr(steepest_pair, "SOLVED_PAIRS", 10)
    monkeypatch.setattr(steepest_pair, "ROWS_AT_ONCE", 4)
    case, model, data = problem(seed)
    clouds = draw_clouds(model, data, case.noise, 20, np.random.default_rng(0))
    pairs = zip(combinations(clouds["output"], 2), combinations(clouds["published"], 2), strict=True)
    expected = max(w1(*after) / w1(*before) for after, before in pairs if w1(*before) > 1e-9)
    found = steepest_ratio(model, [data], case.noise, draws=20, rng=np.random.default_rng(0))
    assert found == pytest.approx(expected)


def test_twin_nodes_have_no_ratio_and_more_places_than_pairs_do_no_harm():
    graph = uamp.Graph.from_edges([[0, 1], [1, 0], [2, 3]], 4)
    data = Dataset(graph, np.array([[1.0], [2], [7], [4]]), np.zeros(4, int))
    model = uamp.SGC.from_weights([[3.0]], hops=2)
    before = pdist(graph.normalised_adjacency() @ data.features)
    expected = (pdist(model(graph, data.features))[1:] / before[1:]).max()
    found = steepest_ratio(model, [data], uamp.IndependentNoise(0), draws=2, rng=np.random.default_rng(0))
    assert (before[0], found) == (0, pytest.approx(expected))
