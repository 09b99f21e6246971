from dataclasses import replace

import numpy as np
import pytest

import uamp

# Nodes 5, 0, 3 and 2 of six.
CERTIFICATE = uamp.Certificate(
    method="linear",
    guarantee="proof",
    delta=0.05,
    nodes=np.array([5, 0, 3, 2]),
    label=np.array([1, 0, 2, 2]),
    radius=np.array([2, np.inf, 0, 1]),
    num_rows=6,
    num_labels=3,
)


def test_a_norm_is_certified_below_the_radius_and_a_count_up_to_it():
    sizes = [0, 0.5, 1, 1.5, 2, 3]
    assert (4 * CERTIFICATE.certified_share(sizes)).tolist() == [3, 3, 2, 2, 1, 1]
    assert (4 * replace(CERTIFICATE, norm=0).certified_share(sizes)).tolist() == [3, 3, 3, 3, 2, 1]
    assert isinstance(CERTIFICATE.certified_share(), float)


def test_the_accuracy_leaves_out_unlabelled_nodes_and_counts_wrong_ones_against_it():
    labels = [1, 0, 2, -1, 0, 1]  # Node 0 is wrong, node 3 unknown, and 1 and 4 were not chosen.
    assert (3 * CERTIFICATE.certified_accuracy(labels, [0, 1, 2])).tolist() == [2, 1, 0]


def test_a_multilabel_node_is_right_if_all_its_known_labels_are():
    certificate = replace(CERTIFICATE, label=np.array([[1, 0], [1, 0], [1, 1], [0, 0]]))
    labels = [[1, -1], [0, 0], [0, 1], [-1, -1], [0, 0], [1, 0]]
    assert 3 * certificate.certified_accuracy(labels) == 2


@pytest.mark.parametrize(
    ("labels", "radius", "message"),
    [
        ([1, 0, 2, 2], 0, r"shape \(6,\)"),
        ([1, 2, 3, 1, 2, 3], 0, "classes from 0 to 2"),
        ([-1, 0, -1, -1, 0, -1], 0, "none of the certificate's nodes"),
        ([0] * 6, -0.1, "zero or larger"),
        ([0] * 6, np.nan, "finite"),
    ],
)
def test_labels_of_the_chosen_nodes_alone_and_other_slips_are_refused(labels, radius, message):
    with pytest.raises(uamp.UampError, match=message):
        CERTIFICATE.certified_accuracy(labels, radius)


def test_every_method_knows_the_shape_of_the_labels_and_a_regression_has_none():
    graph, features = uamp.Graph.from_edges([], 3), np.array([[2.0, 0], [0, 1], [0, 3]])
    model, exact = uamp.GCN.from_weights([(np.eye(2), None)]), uamp.IndependentNoise(0)
    proof = uamp.certify(model, graph, features, exact, nodes=[2, 1])
    # A lead of m survives m / sqrt(2).
    assert proof.certified_accuracy([0, 1, 1], [0.7, 0.71, 2.13]).tolist() == [1, 0.5, 0]
    vote = uamp.smooth(model, graph, features, sigma=0.01, draws=100, nodes=[2, 1])
    assert vote.certified_accuracy([0, 0, 1]) == 0.5
    limits = uamp.certify(replace(model, regression=True), graph, features, exact, above=2.5)
    assert (3 * limits.certified_share([0, 1])).tolist() == [2, 1]
    with pytest.raises(uamp.UampError, match="certified_share"):
        limits.certified_accuracy([0, 1, 1])
