import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import uamp


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_networkx_scipy_and_an_edge_index_give_networkxs_adjacency(kind):
    given = kind()
    given.add_nodes_from(["z", ("a", 1), 7, "alone"])
    given.add_weighted_edges_from([("z", 7, 2.0), ("z", 7, 0.5), (("a", 1), "z", 3.0), (7, 7, 4.0)])
    given.add_edge(7, ("a", 1))
    expected = nx.to_numpy_array(given)
    index = np.array(expected.nonzero())
    graphs = [
        uamp.Graph.from_networkx(given),
        uamp.Graph.from_scipy(sparse.csr_matrix(expected)),
        uamp.Graph.from_edge_index(index, 4, expected[*index]),
    ]
    for graph in graphs:
        assert np.array_equal(graph.listed_adjacency().toarray().T, expected)
    assert graphs[0].names.tolist() == list(given)
    assert set(uamp.Graph.from_networkx(given, weight=None).weights) == {1}


def test_nodes_can_be_asked_for_by_name():
    graph = uamp.Graph.from_networkx(nx.path_graph(["Lyon", "Oslo", "oslo", "Graz"]))
    arguments = (
        uamp.GCN.from_weights([(np.eye(4), None)]),
        graph,
        sparse.eye_array(4),
        uamp.IndependentNoise(1),
    )
    assert uamp.propagate(*arguments, nodes=["GRAZ", "oslo", "Oslo"]).nodes.tolist() == [3, 2, 1]
    assert uamp.propagate(*arguments, nodes=[1]).nodes.tolist() == [1]
    with pytest.raises(ValueError, match="no node named 'OSLO'"):
        uamp.propagate(*arguments, nodes=["Lyon", "OSLO"])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: uamp.Graph.from_edge_index(np.zeros((3, 2)), 3), r"shape \(2, m\)"),
        (lambda: uamp.Graph.from_scipy(sparse.eye_array(2, 3)), "square"),
        (lambda: uamp.Graph.from_networkx({0: [1]}), "NetworkX graph"),
    ],
)
def test_the_wrong_kind_of_graph_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
