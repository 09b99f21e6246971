import numpy as np
import pytest

import uamp
from uamp.certificates.smoothing.best_sigma import Score, best_sigma, choose_sigma
from uamp.graphs.dataset import Dataset


def test_the_search_lands_within_a_quarter_doubling_of_a_peak():
    found = best_sigma(lambda sigma: Score(sigma * np.exp(-sigma / 11), 1), 1, least_kept=0.75)
    assert found == pytest.approx(8 * 2**0.5)


@pytest.mark.parametrize(("limit", "expected"), [(5, 4), (6, 4 * 2**0.5), (0.5, 1)])
def test_a_radius_that_grows_for_ever_stops_where_the_vote_loses_too_many_nodes(limit, expected):
    found = best_sigma(lambda sigma: Score(sigma, 1 if sigma <= limit else 0.5), 1, least_kept=0.75)
    assert found == pytest.approx(expected)


def test_sigma_follows_the_given_nodes_and_no_other_label():
    """Class 1 is the band |x| < 1. At its centre the vote's radius is largest for sigma near 0.3."""
    model = uamp.GCN.from_weights([([[1, -1]], None), ([[1, 0], [1, 0]], [0, 1])])
    graph, features = uamp.Graph.from_edges([], 4), np.array([[0.0], [0], [50], [50]])
    settings = {"start": 0.01, "least_kept": 0.75, "delta": 0.05, "draws": 1000, "seed": 0}
    found = {
        choose_sigma(model, Dataset(graph, features, np.array(labels)), np.arange(2), **settings)
        for labels in ([1, 1, 0, 0], [1, 1, 1, 1])
    }
    assert len(found) == 1
    assert 0.2 < found.pop() < 0.5
    wrong = Dataset(graph, features, np.zeros(4, int))
    assert choose_sigma(model, wrong, np.arange(2), **settings) == 0.01
