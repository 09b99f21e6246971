"""PyTorch Geometric itself is the oracle here."""

import numpy as np
import pytest

import uamp
from exports import EXPORTS, export

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric.nn")
nn = torch.nn
ON_GRAPH = "x, edge_index, weight -> x"


def chain(*parts):
    graph_layers = pyg.MessagePassing
    modules = [(part, ON_GRAPH if isinstance(part, graph_layers) else "x -> x") for part in parts]
    return pyg.Sequential("x, edge_index, weight", modules)


MODELS = {
    "no self-loops": (
        lambda: chain(
            *[pyg.GCNConv(5, 6, add_self_loops=False), nn.Tanh()], pyg.GCNConv(6, 3, add_self_loops=False)
        ),
        {"activation": "tanh", "self_loops": False},
    ),
    "not normalised": (
        lambda: chain(pyg.GCNConv(5, 6, normalize=False), nn.Sigmoid(), pyg.GCNConv(6, 3, normalize=False)),
        {"activation": "sigmoid", "normalize": False},
    ),
    "norm after the activation": (
        lambda: pyg.GCN(5, 6, 3, 3, norm="batch_norm", act_first=True, norm_kwargs={"eps": 0.1}),
        {"activation": "relu", "batch_norm": "after-activation", "batch_norm_eps": 0.1},
    ),
    "norm of the input, without weights": (
        lambda: chain(nn.BatchNorm1d(5, affine=False), pyg.GCNConv(5, 6), nn.GELU(), pyg.GCNConv(6, 3)),
        {"activation": "gelu"},
    ),
    "linear layers around": (
        lambda: chain(nn.Linear(5, 5), nn.ReLU(), pyg.GCNConv(5, 5), pyg.Linear(5, 3, bias=False)),
        {"activation": "relu", "no_activation_after": "module_2"},
    ),
    "a bare GCNConv": (lambda: pyg.GCNConv(5, 3), {}),
    "a bare SGConv without bias": (lambda: pyg.SGConv(5, 3, K=2, bias=False), {"hops": 2}),
    "SGConv beside GCNConv": (
        lambda: chain(pyg.SGConv(5, 6, K=3), nn.ReLU(), pyg.GCNConv(6, 3, bias=False)),
        {"activation": "relu", "hops": 3, "layer_order": "module_0,module_2:GCNConv"},
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_live_state_dict_gives_the_models_own_logits(name):
    listed, features, _ = export("weighted_loops_repeats")
    x, weight = torch.tensor(features, requires_grad=True), torch.tensor(listed.weights)
    edge_index = torch.tensor(listed.edges.T)
    torch.manual_seed(0)
    build, options = MODELS[name]
    net = build().double().eval()
    for tensor in net.state_dict().values():
        if tensor.ndim == 1:
            tensor.uniform_(0.5, 1.5)
    graph = uamp.Graph.from_edge_index(edge_index, len(x), weight)
    model = uamp.load_model(net.state_dict(), **options)
    np.testing.assert_allclose(model(graph, x), net(x, edge_index, weight).detach(), atol=1e-10)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda: pyg.SAGEConv(6, 6), "module_1 is a SAGEConv"),
        (lambda: pyg.GATv2Conv(6, 6), "module_1 is a GATv2Conv"),
        (lambda: pyg.GINConv(nn.Linear(6, 6)), "module_1 is a GINConv"),
        (lambda: pyg.GraphConv(6, 6), "module_1 is a GraphConv"),
        (lambda: pyg.TransformerConv(6, 6), "module_1 is a TransformerConv"),
        (lambda: pyg.GCN2Conv(6, 0.1), "module_1 is a GCN2Conv"),
        (lambda: pyg.ChebConv(6, 6, K=2), "layer module_1, .* is unknown"),
        (lambda: pyg.ChebConv(6, 6, K=2, bias=False), "module_1 is a layer of another kind"),
        (lambda: pyg.LEConv(6, 6), "module_1 is a layer of another kind"),
        (lambda: pyg.GeneralConv(6, 6), "module_1 is a GeneralConv"),
        (lambda: pyg.LayerNorm(6), "layer module_1, .* is a LayerNorm"),
        (lambda: pyg.GraphNorm(6), "module_1 is a GraphNorm"),
    ],
)
def test_other_layers_are_refused_by_name(layer, message):
    with pytest.raises(ValueError, match=message):
        uamp.load_model(chain(pyg.GCNConv(5, 6), layer(), pyg.GCNConv(6, 3)).state_dict(), activation="relu")


def test_a_pt_file_loads_alone_and_inside_a_checkpoint(tmp_path):
    graph, features, logits = export("plain")
    weights = {f"module.{key}": x for key, x in torch.load(EXPORTS / "plain/model.pt").items()}
    optimizer = torch.optim.Adam([nn.Parameter(torch.ones(1))]).state_dict()
    torch.save({"epoch": 3, "model_state_dict": weights, "optimizer": optimizer}, tmp_path / "last.PTH")
    for path in (EXPORTS / "plain/model.pt", tmp_path / "last.PTH"):
        np.testing.assert_allclose(
            uamp.load_model(path, activation="relu")(graph, features), logits, atol=1e-5
        )


def test_a_pickle_that_would_run_code_does_not(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"conv.lin.weight": Touch()}, tmp_path / "model.pt")
    with pytest.raises(ValueError, match="would run code"):
        uamp.load_model(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("use", ["reversed flow", "adj_t", "improved", "improved adj_t"])
def test_the_manuals_edges_for_other_uses_of_gcnconv_give_its_logits(use):
    rng = np.random.default_rng(0)
    adjacency = rng.uniform(1, 2, (8, 8)) * (rng.random((8, 8)) < 0.4)
    loops, added = adjacency.diagonal(), 2 if "improved" in use else 1
    assert 0 < np.count_nonzero(loops) < 8
    flow = "target_to_source" if use == "reversed flow" else "source_to_target"
    conv = pyg.GCNConv(5, 3, improved=added == 2, flow=flow).double()
    features, matrix = torch.tensor(rng.normal(size=(8, 5))), torch.tensor(adjacency)
    if "adj_t" in use:
        logits, advised = conv(features, matrix.T.to_sparse()), adjacency + added * np.eye(8)
    else:
        logits = conv(features, matrix.nonzero().T, matrix[matrix > 0])
        advised = adjacency + np.diag(2.0 * (loops == 0)) if use == "improved" else adjacency.T

    def check(weights):
        graph = uamp.Graph.from_edges(np.argwhere(weights), 8, weights[weights > 0])
        return uamp.load_model(conv.state_dict(), check_logits=(graph, features, logits))

    assert not check(advised).unchecked_import
    with pytest.raises(ValueError, match="does not reproduce"):
        check(adjacency)
