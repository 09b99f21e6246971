from itertools import combinations, product

import numpy as np
import pytest
from scipy import optimize

import uamp
from uamp.certificates.smoothing.bits import needed_probability


def chances(bits, outcomes, add, delete):
    flip = np.where(bits == 1, delete, add)
    return np.where(outcomes != bits, flip, 1 - flip).prod(axis=1)


@pytest.mark.parametrize(("add", "delete"), [(0.1, 0.4), (0.3, 0.3), (0, 0.5), (0.2, 0), (0.7, 0.6)])
def test_the_needed_probability_is_that_of_the_worst_model_over_all_outcomes(add, delete):
    for additions, deletions in product(range(3), repeat=2):
        bits = np.array([0] * additions + [1] * deletions + [1])
        attacked, outcomes = np.append(1 - bits[:-1], 1), np.array([*product((0, 1), repeat=len(bits))])
        before, after = (chances(each, outcomes, add, delete) for each in (bits, attacked))
        worst = -optimize.linprog(-before, after[None], [0.5], bounds=(0, 1)).fun
        assert needed_probability(additions, deletions, add=add, delete=delete) == pytest.approx(worst)


def assert_the_exact_vote_stands(certificate, bits, labels_of, add, delete):
    """`labels_of` gives the model's labels on a vector of bits."""
    outcomes = np.array([*product((0, 1), repeat=len(bits))])
    right = np.array([labels_of(outcome) for outcome in outcomes]) == certificate.label
    for attacked in outcomes:
        added, deleted = np.sum(attacked > bits), np.sum(attacked < bits)
        covered = (added + deleted <= certificate.radius) | (not deleted) & (added <= certificate.additions)
        covered |= (not added) & (deleted <= certificate.deletions)
        stands = chances(attacked, outcomes, add, delete) @ right > 0.5
        assert stands[covered & (certificate.label >= 0)].all()


@pytest.mark.parametrize("opaque", [False, True])
def test_within_the_radii_the_vote_from_all_feature_matrices_stands(opaque):
    graph, bits = uamp.Graph.from_edges([[0, 1], [1, 0]], 2), np.array([1, 1, 1, 0, 1, 1, 1, 0])
    gcn = uamp.GCN.from_weights([(np.outer([1, 1, 1, 0.3], [0, 1]), [0.4, 0])])
    model = uamp.from_function(lambda x: gcn(graph, x), graph) if opaque else gcn
    certificate = uamp.smooth_bits(
        model, graph, bits.reshape(2, 4), uamp.FlipNoise(0.2, delete=0.4), draws=3000
    )
    assert certificate.radius.min() >= 1
    assert_the_exact_vote_stands(
        certificate, bits, lambda z: gcn(graph, z.reshape(2, 4)).argmax(axis=1), 0.2, 0.4
    )


@pytest.mark.parametrize("directed", [False, True])
def test_within_the_radii_the_vote_from_all_graphs_stands(directed):
    pairs = np.array(
        [(a, b) for a in range(3) for b in range(3) if a != b] if directed else [*combinations(range(4), 2)]
    )

    def graph_of(bits):
        edges = pairs[bits == 1]
        return uamp.Graph.from_edges(
            edges if directed else np.vstack([edges, edges[:, ::-1]]), pairs.max() + 1
        )

    bits, model = np.array([1, 1, 0, 1, 0, 0]), uamp.GCN.from_weights([([[0, 1]], None)])
    features = np.array([[1.0], [0.8], [-0.9], [2]])[: pairs.max() + 1]
    certificate = uamp.smooth_bits(
        model, graph_of(bits), features, uamp.EdgeNoise(0.5, add=0.2, directed=directed), draws=600
    )
    assert certificate.radius.max() >= 1
    assert_the_exact_vote_stands(
        certificate, bits, lambda z: model(graph_of(z), features).argmax(axis=1), 0.2, 0.5
    )


def test_the_noise_on_edges_is_the_same_whichever_edges_the_attacker_leaves():
    model, one_way = uamp.GCN.from_weights([([[0, 1]], None)]), uamp.Graph.from_edges([[0, 1], [1, 1]], 2)
    with pytest.raises(ValueError, match="directed=True"):
        uamp.smooth_bits(model, one_way, np.ones((2, 1)), uamp.EdgeNoise(0.4, add=0.6))
    assert next(uamp.EdgeNoise(1).graphs(one_way, np.random.default_rng(0)))[0].edges.tolist() == [[1, 1]]
