"""What users write in `forward`, and what they get wrong."""

import ctypes

import numpy as np
import pytest

import uamp
from uamp.models.receptive.field import receptive_field

torch = pytest.importorskip("torch")
pytest.importorskip("torch_geometric")

from _zoo import ZOO, Net, example, pyg
from uamp.models.architectures.bound import BoundModel
from uamp.models.form.operations import Aggregate

F = torch.nn.functional
X = torch.randn(6, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
EDGES = torch.tensor([[0, 1, 1, 2, 4, 5, 5], [1, 0, 2, 3, 3, 4, 0]])
NOISE = uamp.IndependentNoise(0.1)


def net_of(function):
    return Net(lambda net, x, edges: function(x)).eval()


def imported(function, **options):
    return uamp.from_torch(net_of(function), X, EDGES, **options)


def in_place(x):
    h = x.mul_(2).clone()
    alias = h.view(6, 4)
    h.sub_(1).relu_()
    return alias + x


def into_a_slice(x):
    out = x.new_zeros(6, 8)
    out[:, :4] = x
    return out


def overwritten_rows(x):
    out = x.clone()
    out[torch.tensor([0, 2])] = x[torch.tensor([5, 4])].tanh()
    out[torch.arange(6) == 3] = 1.5
    return out


def scattered(x, reduce, include_self):
    index = EDGES[1, :, None].expand(-1, 4)
    return x.scatter_reduce(0, index, x[EDGES[0]], reduce, include_self=include_self)


EXACT = {
    "in place": in_place,
    "the features themselves": lambda x: x,
    "centred": lambda x: x - x.mean(0),
    "heads": lambda x: x.view(6, 2, 2).transpose(1, 2).reshape(6, 4).view(-1, 2, 2).mean(1),
    "transposed": lambda x: (X[:3] @ x.T).T + (x.T @ X[:, :1].expand(6, 6)).T[:, :3],
    "stacked": lambda x: torch.stack([x, x.relu(), X]).sum(0),
    "chunks": lambda x: x.chunk(2, 1)[1] - 1 / 3 * x[:, [0, 3]] + x[:, 2, None],
    "with constants": lambda x: torch.cat([X, x.sigmoid(), x], -1) * torch.arange(12),
    "rows joined": lambda x: torch.cat([x[3:], X[:1], x[:2]]),
    "a vector": lambda x: (x @ X[0]).unsqueeze(1) * X[1],
    "one graph": lambda x: F.linear(x.relu().sum(0), X[:3])[None],
    "overwritten rows": overwritten_rows,
    "index_add": lambda x: x.index_add(0, EDGES[1], x[EDGES[0]], alpha=0.5),
    "mean with self": lambda x: scattered(x, "mean", True),
    "sum without self": lambda x: scattered(x, "sum", False),
    "gather": lambda x: x.gather(0, EDGES[0, :6, None].expand(6, 4)),
    "clamps": lambda x: 1 - x.clamp(-0.5, 1) + x.abs() + x.clamp(max=0.1) + F.relu6(5 * x),
    "masks": lambda x: x.masked_fill(X[:, :1] > 0, 2).clamp(-1e20, 1e20) + torch.where(X[0] > 0, X, x),
    "segments": lambda x: pyg.MeanAggregation()(x, ptr=torch.tensor([0, 2, 2, 6])),
    "a batch of one": lambda x: (X[None, :, :1] * X[:, 0] @ x[None].clamp_max(0))[0],
    "with parameters": lambda x: F.celu(x, 0.5) + F.elu(x, 2.0) + F.softplus(x, 0.3) + F.leaky_relu(x, 1.5),
}


@pytest.mark.parametrize("name", EXACT)
def test_linear_steps_are_traced_however_they_are_written(name):
    model, other = imported(EXACT[name]), 3 * X.flip(0)
    assert isinstance(model, BoundModel)
    np.testing.assert_allclose(model(model.graph, other), EXACT[name](other.clone()), atol=1e-12)
    first_order = uamp.propagate(model, model.graph, other, uamp.IndependentNoise(1e-6), method="ptpe")
    jacobian = torch.autograd.functional.jacobian(lambda x: EXACT[name](x.clone()), other)
    np.testing.assert_allclose(1e12 * first_order.variance, jacobian.square().sum((2, 3)), atol=1e-5)


@pytest.mark.parametrize(
    ("function", "obstacle"),
    [
        (lambda x: x * x, "mul .a product of two"),
        (lambda x: F.layer_norm(x, [4]), "LayerNorm"),
        (lambda x: x if x.sum() < 1e9 else -x, "it uses lt"),
        (lambda x: x if x.tolist()[0][0] < 1e9 else -x, "tolist"),
        (lambda x: x + torch.tensor(x.detach().numpy() > 1e9), "numpy"),
        (into_a_slice, "changed in place through another view"),
        (lambda x: x * X, "differs by row and by channel"),
        (lambda x: x.reshape(4, 6).T, "mixes rows and channels"),
        (lambda x: x.softmax(0), "softmax"),
        (lambda x: x.softmax(1)[[0, 1, 2, 3, 4, 5]].mul_(2), "softmax"),
        (lambda x: x.half().double(), "to_copy"),
        (lambda x: x.div(0.1, rounding_mode="floor"), "div"),
    ],
)
def test_anything_else_is_opaque_and_a_proof_names_what_is_in_the_way(function, obstacle):
    model = imported(function)
    np.testing.assert_array_equal(model(model.graph, 2 * X), function(2 * X))
    for method in ("linear", "theorem1", "node-lipschitz"):
        with pytest.raises(ValueError, match=f"opaque: .*{obstacle}.*uamp.smooth"):
            uamp.certify(model, model.graph, X, NOISE, method=method)


def test_a_module_that_hides_a_dependence_from_the_trace_is_refused():
    def hidden(x):
        return x + ctypes.c_double.from_address(x.data_ptr()).value

    with pytest.raises(ValueError, match=r"differs from the module by .* on other features"):
        imported(hidden)


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (net_of(F.relu).train(), "training mode.*eval"),
        (net_of(F.dropout), "random or keeps a state"),
        (pyg.SGConv(4, 2, cached=True).double().eval(), "cached=False"),
        (net_of(lambda x: (x, x)), "returns a tuple"),
        (net_of(lambda x: x.view(6, 2, 2)), "a matrix or a vector"),
        (
            Net(lambda net, x, e: x + net.sgc(x, e), sgc=pyg.SGConv(4, 4, cached=True)).double().eval(),
            "cached",
        ),
        (net_of(lambda x: x[:, :1].sigmoid().clamp(1e-6, 0.999)), "like a probability"),
        (net_of(lambda x: x.softmax(1)[:, 1]), "like a probability"),
        (
            net_of(lambda x: (x[EDGES[0]] * x[EDGES[1]]).sum(1)),
            r"a vector of 7 outputs: return outputs\[:, None\]",
        ),
        (pyg.GCNConv(4, 2).eval(), "GCNConv.forward failed on features in torch.float64"),
        (np.tanh, "expected a torch.nn.Module"),
    ],
)
def test_a_module_that_is_no_function_of_the_features_is_refused_with_the_reason(net, message):
    with pytest.raises(ValueError, match=message):
        uamp.from_torch(net, X, EDGES)


@pytest.mark.parametrize("body", [lambda x: x, lambda x: x * x.abs()], ids=["exact", "opaque"])
def test_a_last_step_that_changes_no_label_is_left_out(body):
    for head in (lambda z: F.log_softmax(z, dim=1), torch.nn.Softmax(-1), torch.Tensor.sigmoid_):
        model = imported(lambda x, head=head: head(body(x)))
        np.testing.assert_allclose(model(model.graph, X), body(X))
    binary = imported(lambda x: body(x)[:, :1].sigmoid().squeeze())
    assert uamp.attack(binary, binary.graph, X).label.tolist() == (X[:, 0] > 0).tolist()
    values = imported(lambda x: body(x).sigmoid(), regression=True)
    np.testing.assert_allclose(values(values.graph, X), body(X).sigmoid())


def test_probabilities_that_are_averaged_keep_their_sigmoid_even_where_all_rows_are_equal():
    model = uamp.from_torch(net_of(lambda x: x.sigmoid().mean(0, keepdim=True)), torch.ones_like(X), EDGES)
    np.testing.assert_allclose(model(model.graph, X), X.sigmoid().mean(0, keepdim=True))


def test_features_that_are_passed_twice_are_features_both_times():
    conv = pyg.GCN2Conv(4, 0.5).double().eval()
    model = uamp.from_torch(conv, X, X, EDGES)
    np.testing.assert_allclose(model(model.graph, -X), conv(-X, -X, EDGES).detach())
    with pytest.raises(ValueError, match="a view of the features"):
        uamp.from_torch(conv, X, X[:], EDGES)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x + 5 * x.exp().detach(), "gradient does not match"),
        (lambda x: x[[4, 1, 2]], "neither the nodes nor the graphs"),
    ],
)
def test_a_notice_names_what_would_mislead(function, words, caplog):
    imported(lambda x: x.exp())
    assert words not in caplog.text
    imported(function)
    assert words in caplog.text


def test_a_dense_layer_may_return_its_batch_of_one_graph():
    conv, adjacency = pyg.DenseGCNConv(4, 2).double().eval(), torch.ones(6, 6).tril().double()
    model = uamp.from_torch(conv, X, adjacency)
    np.testing.assert_allclose(model(model.graph, -X), conv(-X, adjacency)[0].detach())


def test_a_data_object_keywords_and_arrays_are_taken_as_forward_takes_them():
    from torch_geometric.data import Data

    conv, weights = pyg.GCNConv(4, 2).double().eval(), torch.arange(7.0, dtype=torch.float64)
    expected = conv(X, EDGES, weights).detach()
    on_data = Net(lambda net, data: net.conv(data.x, data.edge_index, data.edge_weight), conv=conv).eval()
    with torch.inference_mode():
        models = [
            uamp.from_torch(on_data, Data(X, EDGES, edge_weight=weights)),
            uamp.from_torch(conv, X.numpy(), edge_index=EDGES, edge_weight=weights),
        ]
    for model in models:
        assert isinstance(model, BoundModel)
        np.testing.assert_allclose(
            model(uamp.Graph.from_edge_index(EDGES.flip(1), 6, weights.flip(0)), X), expected
        )
        with pytest.raises(ValueError, match="bound to another graph, and the given one differs in 6 edges"):
            uamp.certify(model, uamp.Graph.from_edge_index(EDGES, 6), X, NOISE)


def test_hops_are_not_multiplied_out_and_the_features_are_narrowed_first():
    nodes = 500
    edges, x = torch.randint(nodes, (2, 4 * nodes)), torch.randn(nodes, 200)
    for conv in (pyg.SGConv(200, 3, K=10), pyg.SAGEConv(200, 3), pyg.ChebConv(200, 3, K=4)):
        model = uamp.from_torch(conv.eval(), x, edges)
        assert max(op.operator.nnz for op in model.form.all_of(Aggregate)) <= 5 * nodes
        assert max(receptive_field(model, model.graph, x, NOISE, [0]).widths) <= 12


def test_an_opaque_module_has_first_order_moments_smoothing_and_an_attack_in_float32():
    net, x, (edges,) = example(*ZOO["GATConv"], torch.float32)
    model, nodes = uamp.from_torch(net, x, edges), [2, 9]
    problem = model, model.graph, x
    jacobian = torch.autograd.functional.jacobian(lambda x: net(x, edges), x)[nodes].flatten(2)
    moments = uamp.propagate(*problem, NOISE, method="t1", nodes=nodes)
    np.testing.assert_allclose(moments.node_cov, 0.01 * jacobian @ jacobian.mT, rtol=1e-4, atol=1e-8)
    found = uamp.attack(*problem, nodes=nodes)
    for node, label in zip(nodes, found.label, strict=True):
        assert net(x + torch.tensor(found.perturbation(node)).float(), edges)[node].argmax() != label
    vote = uamp.smooth(*problem, sigma=1e-3, draws=50, nodes=nodes)
    assert uamp.node_table(*problem, moments, vote)["radius"].min() > 0
    net.train()
    with pytest.raises(ValueError, match="training mode"):
        model(model.graph, x)


@pytest.mark.parametrize("name", ["GIN with sum pooling", "GIN with max pooling"])
def test_a_pooled_model_has_a_row_for_each_graph(name):
    net, x, arguments = example(*ZOO[name], torch.float64)
    model = uamp.from_torch(net, x, *arguments)
    moments = uamp.propagate(model, model.graph, x, NOISE, method="t1", nodes=[2, 0])
    table = uamp.node_table(model, model.graph, x, moments)
    assert table["graph"].tolist() == [2, 0]
    assert table["label"].tolist() == net(x, *arguments).argmax(1)[[2, 0]].tolist()
