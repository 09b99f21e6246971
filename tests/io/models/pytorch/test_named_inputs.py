"""Noise on several inputs and on the edges, against draws through PyTorch."""

import itertools
import warnings

import numpy as np
import pytest

import uamp

torch = pytest.importorskip("torch")
pytest.importorskip("torch_geometric")

from torch_geometric.data import Data, HeteroData

from _zoo import Net, OpaqueConv, pyg

GRAPH = uamp.Graph.from_edges([[0, 1], [1, 0], [1, 2], [2, 1], [2, 3], [3, 2], [0, 3], [3, 0]], 5)
EDGES = torch.tensor(GRAPH.edges.T)
DRAWS = 4000


@pytest.fixture(scope="module")
def grid():
    """A module, its features and its import."""
    torch.manual_seed(0)
    convs = {name: pyg.GINEConv(torch.nn.Linear(3, 3), edge_dim=2) for name in ("first", "second")}
    net = Net(lambda net, x, *graph: net.second(net.first(x, *graph).tanh(), *graph), **convs).double().eval()
    features = {"x": torch.randn(5, 3).double(), "lines": (torch.rand(8, 2) > 0.5).double()}
    return net, features, uamp.from_torch(net, features["x"], EDGES, features["lines"], inputs=features)


def copies(edges, *sizes):
    """The edges of DRAWS disjoint copies of a graph."""
    return (edges[:, None] + torch.tensor(sizes)[:, None, None] * torch.arange(DRAWS)[:, None]).flatten(1)


def assert_agree(moments, drawn):
    drawn = drawn.detach().reshape(DRAWS, *moments.mean.shape).numpy()
    std = drawn.std(axis=0)
    # Five standard errors of the draws and of a method at 2%.
    assert (np.abs(moments.mean - drawn.mean(axis=0)) <= 0.13 * std + 1e-9).all()
    np.testing.assert_allclose(np.sqrt(moments.variance), std, rtol=0.13, atol=1e-9)


COV = 0.1 * np.array([[1, 0.8, 0], [0.8, 1, 0], [0, 0, 0.5]])
ON_NODES = {
    "none": (None, lambda x: x),
    "independent": (
        uamp.IndependentNoise([0.1, 0.2, 0.3]),
        lambda x: x + torch.randn_like(x) * torch.arange(1, 4) / 10,
    ),
    "correlated": (
        uamp.CorrelatedNoise(COV),
        lambda x: x + torch.randn_like(x) @ torch.tensor(np.linalg.cholesky(COV).T),
    ),
}
ON_LINES = {
    "gaussian": (
        uamp.IndependentNoise(np.arange(8)[:, None] / 20),
        lambda e: e + torch.randn_like(e) * (torch.arange(len(e)) % 8 / 20)[:, None],
    ),
    "uniform": (uamp.UniformNoise(0.5), lambda e: e + torch.rand_like(e) - 0.5),
    "flips": (uamp.FlipNoise(0.2), lambda e: (e - 1.0 * (torch.rand_like(e) < 0.2)).abs()),
}


@pytest.mark.parametrize(("on_nodes", "on_lines"), [*itertools.product(ON_NODES, ON_LINES)])
def test_error_bars_with_noise_on_nodes_and_edges_agree_with_pytorch(grid, on_nodes, on_lines):
    net, features, model = grid
    (first, noisy_x), (second, noisy_lines) = ON_NODES[on_nodes], ON_LINES[on_lines]
    noise = {"lines": second} | ({"x": first} if first else {})
    x, lines = (each.repeat(DRAWS, 1) for each in features.values())
    torch.manual_seed(1)
    drawn = net(noisy_x(x), copies(EDGES, 5, 5), noisy_lines(lines))
    assert_agree(uamp.propagate(model, GRAPH, features, noise), drawn)


def test_noise_that_is_coupled_along_the_edges_is_sampled_beside_other_inputs_and_not_proved(grid):
    net, features, model = grid
    noise = {"x": uamp.GraphCoupledNoise(COV, coupling=2)}
    cov = np.kron(np.linalg.inv(np.eye(5) + 2 * GRAPH.laplacian().toarray()), COV)
    change = np.random.default_rng(0).multivariate_normal(np.zeros(15), cov, DRAWS).reshape(-1, 3)
    x, lines = (each.repeat(DRAWS, 1) for each in features.values())
    assert_agree(
        uamp.propagate(model, GRAPH, features, noise),
        net(x + torch.tensor(change), copies(EDGES, 5, 5), lines),
    )
    with pytest.raises(ValueError, match="a proof needs a bound on the noise's tails"):
        uamp.certify(model, GRAPH, features, noise)


@pytest.mark.parametrize(
    "on_lines", [uamp.IndependentNoise(0.02), uamp.UniformNoise(0.05), uamp.LaplaceNoise(0.02)]
)
def test_a_radius_under_two_kinds_of_noise_is_below_the_attacks_ceiling(grid, on_lines):
    _, features, model = grid
    noise = {"x": uamp.IndependentNoise(0.02), "lines": on_lines}
    radius = uamp.certify(model, GRAPH, features, noise).radius
    assert radius.any()
    assert (radius <= uamp.attack(model, GRAPH, features, noise=noise, draws=60).interval[:, 1]).all()


def test_a_missing_edge_takes_its_features_along_and_may_have_its_own_probability(grid):
    net, features, model = grid
    drop = np.repeat([0.1, 0.5, 0.0, 0.3], 2)
    outputs, chances = [], []
    for pattern in itertools.product([True, False], repeat=4):
        kept = np.repeat(pattern, 2)
        outputs.append(net(features["x"], EDGES[:, kept], features["lines"][kept]).detach().numpy())
        chances.append(np.where(pattern, 1 - drop[::2], drop[::2]).prod())
    mean = np.tensordot(chances, outputs, 1)
    std = np.sqrt(np.tensordot(chances, (outputs - mean) ** 2, 1))
    moments = uamp.propagate(model, GRAPH, features, uamp.EdgeNoise(drop), method=uamp.Sampling(draws=200))
    assert (np.abs(moments.mean - mean) <= 4 * std / np.sqrt(200) + 1e-9).all()
    np.testing.assert_allclose(np.sqrt(moments.variance), std, rtol=0.35, atol=1e-9)


@pytest.mark.parametrize("layer", [pyg.GCNConv, pyg.GATConv, OpaqueConv])
def test_smoothing_over_edges_votes_as_the_module_does_and_counts_the_least_probability(layer):
    torch.manual_seed(0)
    net, x = layer(3, 2).double().eval(), torch.randn(5, 3).double()
    model, drop = uamp.from_torch(net, x, EDGES), np.repeat([0.6, 0.8, 0.7, 0.9], 2)
    found = uamp.smooth_bits(model, GRAPH, x, uamp.EdgeNoise(drop), draws=150, selection_draws=20, delta=1e-3)
    shares = np.zeros((5, 2))
    for pattern in itertools.product([True, False], repeat=4):
        labels = net(x, EDGES[:, np.repeat(pattern, 2)]).argmax(1)
        shares[range(5), labels] += np.where(pattern, 1 - drop[::2], drop[::2]).prod()
    voted = found.label >= 0
    assert (shares[voted, found.label[voted]] > 0.5).all()
    # The isolated node never wavers. Its vote stands while all added edges mostly go missing together.
    assert found.additions[4] == np.floor(np.log(0.5 / 1e-3 ** (1 / 150)) / np.log(0.6))


def test_a_heterogeneous_model_is_taken_as_it_is():
    torch.manual_seed(0)
    data = HeteroData(user={"x": torch.randn(5, 3)}, item={"x": torch.randn(4, 2)})
    bought = torch.tensor([[0, 0, 1, 3, 4], [0, 1, 1, 2, 3]])
    data["item", "sold_to", "user"].edge_index, data["user", "bought", "item"].edge_index = (
        bought.flip(0),
        bought,
    )
    data["user", "knows", "user"].edge_index = EDGES
    with warnings.catch_warnings(action="ignore"):
        net = pyg.to_hetero(pyg.GraphSAGE((-1, -1), 4, 2, 3), data.metadata())
    net.eval()(data.x_dict, data.edge_index_dict)
    with pytest.raises(ValueError, match=r"choose from .*'user'.* with `output=`"):
        uamp.from_torch(net, data.x_dict, data.edge_index_dict)
    model = uamp.from_torch(net, data.x_dict, data.edge_index_dict, output="user")
    assert (model.row_kind, model.graph.edges.tolist()) == ("node", GRAPH.edges.tolist())
    stds, sizes = {"user": 0.1, "item": 0.3}, data.num_nodes_dict
    noisy = {
        name: (x := each.repeat(DRAWS, 1)) + stds[name] * torch.randn_like(x)
        for name, each in data.x_dict.items()
    }
    relations = {
        key: copies(edges, sizes[key[0]], sizes[key[2]]) for key, edges in data.edge_index_dict.items()
    }
    noise = {name: uamp.IndependentNoise(std) for name, std in stds.items()}
    assert_agree(uamp.propagate(model, model.graph, data.x_dict, noise), net(noisy, relations)["user"])


def test_an_input_is_found_wherever_it_is_passed(grid):
    net, features, _ = grid
    data = Data(pos=features["x"], edge_index=EDGES, edge_attr=features["lines"])
    outer = Net(
        lambda _, settings, data: settings["gain"] * net(data.pos, data.edge_index, data.edge_attr)
    ).eval()
    model = uamp.from_torch(outer, {"gain": 2}, data, inputs=data.edge_attr)
    assert "has a row for each node or edge" in model.why_bound
    np.testing.assert_allclose(
        model(GRAPH, -data.edge_attr), 2 * net(data.pos, EDGES, -data.edge_attr).detach()
    )
    with pytest.raises(ValueError, match="'x' is not among the module's arguments"):
        uamp.from_torch(outer, {"gain": 2}, data, inputs=data.pos.clone())


def test_inputs_that_do_not_fit_are_named(grid):
    _, features, model = grid
    noise, fewer = uamp.IndependentNoise(0.1), uamp.Graph.from_edges(GRAPH.edges[2:], 5)
    for graph, given, on, message in [
        (
            GRAPH,
            features | {"line": 0},
            {},
            "cannot have 'line', because the model's inputs are 'x', 'lines'",
        ),
        (GRAPH, {"x": features["x"]}, {}, "lack the model's input 'lines'"),
        (GRAPH, features["x"], {}, "several inputs, so the features must be a dict"),
        (fewer, features, {}, r"features\['lines'\] have shape \(8, 2\), but the graph has 6 edges"),
        (GRAPH, features, noise, "several inputs, so the noise must be a dict"),
        (GRAPH, features, {"edges": noise}, "the noise cannot have 'edges'"),
        (
            GRAPH,
            features,
            {"lines": uamp.IndependentNoise([1, 2, 3])},
            "for the input 'lines', noise std has",
        ),
        (GRAPH, features, {"lines": uamp.EdgeNoise(0.1)}, "EdgeNoise is on the graph"),
        (GRAPH, features, uamp.EdgeNoise(0.1, add=0.1), "an added edge would have no features"),
        (GRAPH, features, uamp.EdgeNoise([0.1, 0.2]), "2 probabilities, but the graph has 8 edges"),
        (GRAPH, features, uamp.EdgeNoise(np.arange(8) / 10), "go missing together"),
    ]:
        with pytest.raises(ValueError, match=message):
            uamp.propagate(model, graph, given, on)
