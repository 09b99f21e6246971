"""An import on one graph, against its module on others."""

import copy
import warnings

import numpy as np
import pytest

import uamp

torch = pytest.importorskip("torch")
pytest.importorskip("torch_geometric")

from torch_geometric import EdgeIndex
from torch_geometric.data import Data

from _zoo import FEATURES, ZOO, Net, OpaqueConv, pyg
from pytorch_models import arguments_on, imported_example, random_graph

BOUND = {
    "GCNConv, improved, cached, with edge weights": "cached=True",
    "GCNConv on a sparse `adj_t`, GELU": "its code branches on the graph",
    **{name: "its argument 2 numbers" for name in ZOO if "RGCN" in name or "pooling" in name},
}
QUICK = ["GCNConv", "SAGEConv", "GINEConv", "DenseSAGEConv", "GATConv", "ChebConv, tanh", "RGCNConv"]
GRAPH = uamp.Graph.from_edges([[0, 1], [1, 0], [1, 2], [2, 1], [3, 2], [4, 0], [4, 4]], 6)
EDGES = torch.tensor(GRAPH.edges.T)
X = torch.randn(6, FEATURES, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in ZOO])
def test_a_saved_import_matches_its_module_on_other_graphs_or_says_why_it_is_bound(name, tmp_path):
    net, model = imported_example(name, torch.float64)
    if not hasattr(model, "obstacle"):
        uamp.save_model(model, tmp_path / "model.safetensors")
        model = uamp.load_model(tmp_path / "model.safetensors")
    for seed, nodes in enumerate([2, 3, 9, 24, 50, 300]):
        graph = random_graph(nodes, seed, weighted=model.is_weighted)
        features, arguments = arguments_on(graph, ZOO[name][1])
        if name in BOUND:
            with pytest.raises(ValueError, match=f"bound to another graph, because .*{BOUND[name]}"):
                model(graph, features)
            continue
        ours = torch.tensor(model(graph, features))
        expected = net(*arguments).detach()
        np.testing.assert_allclose(
            ours.log_softmax(1) if "by hand" in name else ours,
            expected,
            *[1e-6 if "Cluster" in name else 1e-9] * 2,
        )  # That layer counts in float32.


def hop(x, edges):
    return x.index_add(0, edges[1], x[edges[0]])


def through_numpy(x, edges):
    return hop(x, edges) / torch.tensor(1.0 + np.bincount(edges[1].numpy(), minlength=len(x)))[:, None]


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        (lambda net, x, e: hop(x + net.own.weight, e), "an embedding for each node"),
        (lambda net, x, e: hop(x, e) / x.size(0) ** 0.5, "computes a number from the graph in Python"),
        (lambda net, x, e: hop(x, e) * (len(x) // 1000 + 1), "computes a number from the graph in Python"),
        (lambda net, x, e: hop(x, e) if len(x) < 1000 else x + 0, "which operations it runs depends on"),
        (lambda net, x, e: hop(x, e) if (e[0] == e[1]).any() else 2 * x, "branches on the graph"),
        (
            lambda net, x, e: hop(x, e) if e.numel() else 2 * x,
            "on another graph, its traced operations differ",
        ),
        (lambda net, x, e: hop(x, e) if e.size(1) < 2000 else x + 0, "which operations it runs depends on"),
        (
            lambda net, x, e: hop(x, e) if len(x) > 1 else 3 * x,
            "on another graph, its traced operations differ",
        ),
        (lambda net, x, e: hop(x, e) * net.own.weight[e[0]].sum(), "an embedding for each node"),
        (lambda net, x, e: through_numpy(x, e), "numpy"),
        (lambda net, x, e: hop(x, e.unique(dim=1)), "unique"),
        (lambda net, x, e: hop(x, e)[e[1].bincount(minlength=len(x)) > 0], "number of its output's rows"),
    ],
)
def test_what_cannot_follow_stays_exact_on_its_graph_and_says_why(forward, reason):
    net = Net(forward, own=torch.nn.Embedding(6, FEATURES)).double().eval()
    model = uamp.from_torch(net, X, EDGES)
    np.testing.assert_allclose(
        model(uamp.Graph.from_edges(GRAPH.edges[::-1], 6), -X), net(-X, EDGES).detach()
    )
    assert uamp.certify(model, GRAPH, X, uamp.IndependentNoise(0)).radius.max() > 0
    with pytest.raises(ValueError, match=f"cannot follow EdgeNoise.*{reason}"):
        uamp.propagate(model, GRAPH, X, uamp.EdgeNoise(0.1))


@pytest.mark.parametrize(
    "forward",
    [
        lambda net, x, e: x if (e[0].bincount(minlength=1) > 20_000).any() else hop(x, e),
        lambda net, x, e: x if len((e[0].bincount(minlength=1) > 20_000).nonzero()) else hop(x, e),
        lambda net, x, e: sum(hop(x, part) for part in e.split(20_000, 1)),
    ],
)
def test_a_branch_that_no_check_took_is_refused_on_the_graph_that_takes_it(forward):
    model = uamp.from_torch(Net(forward).eval(), X, EDGES)
    assert model.why_bound is None
    with pytest.raises(ValueError, match=r"cannot follow this graph.*another branch"):
        model(uamp.Graph.from_edges([[0, 1]] * 20_001, 6), X)


def test_a_weight_at_a_threshold_or_of_zero_counts_as_in_the_module():
    weights, x = torch.tensor([0.3, 0.7, 0.0, 0.1, 0.3, 0.9, 0.0]), X.float()
    graph = uamp.Graph.from_edges(GRAPH.edges, 6, weights)
    cut = Net(lambda net, x, e, w: hop(x, e[:, w > 0.3])).eval()
    np.testing.assert_allclose(
        uamp.from_torch(cut, x, EDGES, weights + 1)(graph, x), cut(x, EDGES, weights), 1e-6
    )
    with warnings.catch_warnings(action="ignore"):
        full, holes = (
            torch.sparse_coo_tensor(EDGES.flip(0), w, (6, 6)).to_sparse_csr() for w in (weights + 2, weights)
        )
    mean = Net(lambda net, x, adjacency: torch.sparse.mm(adjacency, x, "mean")).eval()
    np.testing.assert_allclose(uamp.from_torch(mean, x, full)(graph, x), mean(x, holes), 1e-6)


def test_the_graph_is_what_the_module_reads():
    weights = torch.arange(1.0, 8)
    data = Data(
        X,
        held_out=EDGES[:, :3].flip(0),
        label=torch.full((7,), np.nan),
        links=EdgeIndex(EDGES.contiguous()),
        w=weights,
    )
    conv = pyg.GCNConv(-1, 2).double()
    model = uamp.from_torch(Net(lambda net, d: net.conv(d.x, d.links, d.w.double()), conv=conv).eval(), data)
    assert (model.graph.edges.tolist(), model.graph.weights.tolist()) == (
        GRAPH.edges.tolist(),
        weights.tolist(),
    )
    assert model.why_bound is None


def test_a_bound_model_tells_a_repeated_edge_from_a_heavier_one():
    model = uamp.from_torch(pyg.GCNConv(FEATURES, 2, cached=True).double().eval(), X, EDGES[:, [0, 0, 1]])
    with pytest.raises(ValueError, match="has 2 edges, not 3"):
        model(uamp.Graph.from_edges(GRAPH.edges[:2], 6, [2, 1]), X)


@pytest.mark.parametrize("powers", [(-1, 0), (0, -1), (-0.5, -0.5)])
def test_an_adjacency_that_was_normalised_outside_binds_the_model(powers):
    weights = np.random.default_rng(0).random((6, 6))
    weights = (weights + weights.T) * (GRAPH.adjacency() + GRAPH.adjacency().T).toarray() + np.eye(6)
    left, right = (weights.sum(axis=1) ** power for power in powers)
    net = Net(lambda net, x, adjacency: adjacency @ x).eval()
    assert uamp.from_torch(net, X, torch.tensor(weights)).why_bound is None
    assert (
        "normalised already"
        in uamp.from_torch(net, X, torch.tensor(left[:, None] * weights * right)).why_bound
    )


def test_a_model_without_weights_refuses_a_graph_that_has_them():
    model = uamp.from_torch(pyg.SAGEConv(FEATURES, 2).double().eval(), X, EDGES)
    with pytest.raises(ValueError, match="imported without any"):
        model(uamp.Graph.from_edges(GRAPH.edges, 6, np.arange(7)), X)


@pytest.mark.parametrize("layer", [pyg.SAGEConv, pyg.GATConv, OpaqueConv])
@pytest.mark.parametrize("outputs", [1, 3])
def test_every_analysis_on_another_graph_equals_an_import_there(layer, outputs):
    torch.manual_seed(0)
    net, graph = layer(FEATURES, outputs).double().eval(), random_graph(9, 0, weighted=False)
    x, arguments = arguments_on(graph, "edges")
    results = []
    for model in (uamp.from_torch(net, X, EDGES), uamp.from_torch(copy.deepcopy(net), *arguments)):
        moments = uamp.propagate(model, graph, x, uamp.IndependentNoise(0.1), method="t1")
        results.append([*moments.variance[:, 0], *uamp.attack(model, graph, x, nodes=[0]).radius])
    np.testing.assert_allclose(*results, rtol=1e-6)


def test_outputs_know_whether_their_rows_are_nodes_edges_graphs_or_others():
    def kind(forward, *others):
        return uamp.from_torch(Net(forward).eval(), X, EDGES, *others).row_kind

    assert kind(lambda net, x, e: hop(x, e)) == "node"
    on_edges = uamp.from_torch(Net(lambda net, x, e: x[e[0]] + x[e[1]]).eval(), X, EDGES)
    assert (on_edges.row_kind, on_edges.why_bound) == ("edge", None)
    assert kind(lambda net, x, e: x.sum(0, keepdim=True)) == "graph"
    assert kind(lambda net, x, e, batch: pyg.global_add_pool(x, batch), torch.arange(6) // 2) == "graph"
    assert kind(lambda net, x, e, links: hop(x, e)[links[0]] - x[links[1]], EDGES[:, :4].flip(0)) == "row"
