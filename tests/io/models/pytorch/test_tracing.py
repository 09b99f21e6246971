"""What users write in `forward`, and what they get wrong."""

import copy
import ctypes
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import uamp
from uamp.models.receptive.field import receptive_field

torch = pytest.importorskip("torch")
pytest.importorskip("torch_geometric")

from torch_geometric.data import Data

from _zoo import ZOO, Net, OpaqueConv, example, pyg, two
from uamp.models.architectures.imported import ExactModel
from uamp.models.architectures.probes import Probes
from uamp.models.form.evaluation import evaluate
from uamp.models.form.operations import Aggregate
from uamp.models.program.program import Program, Step

F = torch.nn.functional
X = torch.randn(6, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
C = X.flip(0).roll(1, 1)
EDGES = torch.tensor([[0, 1, 1, 2, 4, 5, 5], [1, 0, 2, 3, 3, 4, 0]])
with warnings.catch_warnings(action="ignore"):
    REPEATED = torch.sparse_csr_tensor([0, 3, 4], [1, 1, 2, 0], C[0], (2, 6))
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
    left = out[:, :3]
    out[:, :4] = x
    out[2, 2:6] += x[1]
    out[4:, 5:].sub_(x[:2, 1:])
    return torch.cat([out, left], 1)


def in_another_thread(x):
    """As a compiled kernel does, it passes no mode of PyTorch. Its share of the outputs is tiny."""
    with ThreadPoolExecutor(1) as pool:
        return x + 1e-12 * pool.submit(lambda: x.detach().flip(0)).result()


def with_assertions(x):
    assert x.isfinite().all()
    assert not x.isnan().any()
    return (x.relu(), x.softmax(0))[0]


@torch.inference_mode()
def inferring(x):
    return F.linear(x, C).relu()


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
    "a factor for each entry": lambda x: (x * C).tanh() + x.relu() * C.flip(1),
    "a weight for each row": lambda x: (x[:, None] @ (C[:, :, None] * C[:, None, :2]))[:, 0],
    "into slices": into_a_slice,
    "with assertions and an unused value": with_assertions,
    "padded and repeated": lambda x: F.pad(x, (1, -1, 2, 0), value=0.5).repeat(2, 2).flip(0, 1),
    "flattened": lambda x: F.linear(x.tanh().view(1, -1), C.reshape(1, -1).expand(2, -1) * C[:2, :1]),
    "a convolution": lambda x: F.conv1d(x.view(6, 2, 2), C.view(4, 1, 6)[..., :2], C[0], 2, 2, 2, 2).flatten(
        1
    ),
    "a weight for each stack": lambda x: (x @ C.view(2, 4, 3)).tanh().mean(0),
    "a mean with a repeated entry": lambda x: torch.sparse.mm(REPEATED, x, "mean"),
    "out=": lambda x: torch.mm(x.detach(), C.T, out=x.new_empty(len(x), 6)) * 0 + x[:, :1],
    "a clamp that broadcasts": lambda x: x[:, :1].clamp(min=C[0]) + x.sum().sum(0),
    "the features themselves": lambda x: x,
    "centred": lambda x: x - x.mean(0),
    "heads": lambda x: x.view(6, 2, 2).transpose(1, 2).reshape(6, 4).view(-1, 2, 2).mean(1),
    "transposed": lambda x: (C[:3] @ x.T).T + (x.T @ C[:, :1].expand(6, 6)).T[:, :3],
    "stacked": lambda x: torch.stack([x, x.relu(), C]).sum(0),
    "chunks": lambda x: x.chunk(2, 1)[1] - 1 / 3 * x[:, [0, 3]] + x[:, 2, None],
    "with constants": lambda x: torch.cat([C, x.sigmoid(), x], -1) * torch.arange(12),
    "rows joined": lambda x: torch.cat([x[3:], C[:1], x[:2]]),
    "a vector": lambda x: (x @ C[0]).unsqueeze(1) * C[1],
    "one graph": lambda x: F.linear(x.relu().sum(0), C[:3])[None],
    "overwritten rows": overwritten_rows,
    "index_add": lambda x: x.index_add(0, EDGES[1], x[EDGES[0]], alpha=0.5),
    "mean with self": lambda x: scattered(x, "mean", True),
    "sum without self": lambda x: scattered(x, "sum", False),
    "gather": lambda x: x.gather(0, EDGES[0, :6, None].expand(6, 4)),
    "clamps": lambda x: 1 - x.clamp(-0.5, 1) + x.abs() + x.clamp(max=0.1) + F.relu6(5 * x),
    "masks": lambda x: x.masked_fill(C[:, :1] > 0, 2).clamp(-1e20, 1e20) + torch.where(C[0] > 0, C, x),
    "segments": lambda x: pyg.MeanAggregation()(x, ptr=torch.tensor([0, 2, 2, 6])),
    "a batch of one": lambda x: (C[None, :, :1] * C[:, 0] @ x[None].clamp_max(0))[0],
    "with parameters": lambda x: F.celu(x, 0.5) + F.elu(x, 2.0) + F.softplus(x, 0.3) + F.leaky_relu(x, 1.5),
}


@pytest.mark.parametrize("name", EXACT)
def test_linear_steps_are_traced_however_they_are_written(name):
    model, other = imported(EXACT[name], regression=True), 3 * X.flip(0)
    assert isinstance(model, ExactModel)
    np.testing.assert_allclose(model(model.graph, other), EXACT[name](other.clone()), atol=1e-12)
    first_order = uamp.propagate(model, model.graph, other, uamp.IndependentNoise(1e-6), method="ptpe")
    jacobian = torch.autograd.functional.jacobian(lambda x: EXACT[name](x.clone()), other)
    np.testing.assert_allclose(1e12 * first_order.variance, jacobian.square().sum((2, 3)), atol=1e-5)


@pytest.mark.parametrize(
    ("function", "obstacle"),
    [
        (lambda x: x / x.flip(0), "div .a division by a value"),
        (lambda x: F.group_norm(x, 2), "GroupNorm"),
        (lambda x: x if x.sum() < 1e9 else -x, "it uses lt"),
        (lambda x: x if x.tolist()[0][0] < 1e9 else -x, "tolist"),
        (lambda x: x + torch.tensor(x.detach().numpy() > 1e9), "numpy"),
        (lambda x: x + torch.tensor([[x.detach()[0, 0]]], dtype=x.dtype) / 1e9, "cannot see|reads a value"),
        (lambda x: x + ctypes.c_double.from_address(x.data_ptr()).value, "data_ptr"),
        (lambda x: x.clamp(max=100) if x[x > 100].numel() else x, "size depends on the features"),
        (in_another_thread, "cannot see"),
        (lambda x: x.masked_fill(x.log().isnan(), 0), "log"),
        (lambda x: (x.T.relu_(), x)[1], "writes to the result of permute"),
        (lambda x: x.reshape(4, 6).T, "mixes rows and channels"),
        (lambda x: x.softmax(0) - 0.1, "softmax"),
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


@pytest.mark.parametrize("function", [inferring, lambda x: x + copy.deepcopy(x).relu()])
def test_inference_mode_and_a_deep_copy_are_followed(function):
    model = imported(function)
    assert isinstance(model, ExactModel)
    np.testing.assert_allclose(model(model.graph, -X), function(-X))


def test_an_exported_or_frozen_module_is_in_evaluation_mode():
    net = torch.nn.Linear(4, 2).double().eval()
    with warnings.catch_warnings(action="ignore"):
        versions = torch.export.export(net, (X,)).module(), torch.jit.freeze(torch.jit.script(net))
    for version in versions:
        model = uamp.from_torch(version, X)
        np.testing.assert_allclose(model(model.graph, -X), net(-X).detach())


def test_cudnns_batch_norm_has_its_own_name_for_eps():
    names = [each.name for each in torch.ops.aten.cudnn_batch_norm.default._schema.arguments][1:]
    given = dict(zip(names, [None, None, np.zeros(4), np.ones(4), False, 0.1, 3.0], strict=True))
    stack = imported(F.relu).stack_on(uamp.Graph.from_edges([], 6))
    norm = Step("cudnn_batch_norm", {"x": Step("input", {"x": "x"})} | given)
    form, _ = Program.of(Step("part", {"x": norm, "index": 0})).form_on(stack)
    np.testing.assert_allclose(evaluate(form, X.numpy()), X / 2)


def test_a_masked_class_excuses_no_error_in_the_others():
    def masked(x):
        return np.where([False, False, False, True], -1e9, x)

    probes = Probes.of(masked, X.numpy(), 1e-7)
    assert not probes.difference(lambda x: masked(x) * (1 + 1e-6))
    assert probes.difference(lambda x: masked(x + 0.01 * np.eye(6, 4)))


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (net_of(F.relu).train(), "training mode.*eval"),
        (net_of(F.dropout), "random or keeps a state"),
        (pyg.SGConv(4, 2, cached=True).double().eval(), "cached=False"),
        (net_of(lambda x: (x, x)), r"returns a tuple: choose from \[0, 1\] with `output=`"),
        (net_of(lambda x: x.argmax(1)), "returns torch.int64: let it return the logits"),
        (net_of(lambda x: x + X), "also reads a copy or a view of the input 'x'"),
        (net_of(lambda x: x + X[:, :1]), "also reads a copy or a view"),
        (net_of(torch.sigmoid), "multi-label.*`multilabel=False`"),
        (net_of(lambda x: x.sigmoid().clamp(0.01, 0.99)), "multi-label"),
        (net_of(F.logsigmoid), "multi-label"),
        (net_of(lambda x: F.logsigmoid(x[:, 0])), "like a log-probability"),
        (net_of(lambda x: x.log_softmax(1)[:, 1]), "like a log-probability"),
        (net_of(lambda x: 1 + x[:, :1] / 50), "look like values.*`regression=True`"),
        (net_of(lambda x: torch.tensor([1, 0]) + x[:, :2] / 100), "look like values"),
        (net_of(lambda x: x.view(6, 2, 2)), "a matrix or a vector"),
        (
            Net(lambda net, x, e: x + net.sgc(x, e), sgc=pyg.SGConv(4, 4, cached=True)).double().eval(),
            "cached",
        ),
        (net_of(lambda x: x[:, :1].sigmoid().clamp(1e-6, 0.999)), "like a probability"),
        (net_of(lambda x: x.softmax(1)[:, 1]), "like a probability"),
        (
            net_of(lambda x: x[:5].sum(1)),
            r"a vector of 5 outputs: return outputs\[:, None\]",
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
        model = imported(lambda x, head=head: head(body(x)), multilabel=False)
        np.testing.assert_allclose(model(model.graph, X), body(X))
    seeds = imported(lambda x: body(x).log_softmax(1)[[4, 1]])
    np.testing.assert_allclose(seeds(seeds.graph, X), body(X)[[4, 1]])
    binary = imported(lambda x: body(x)[:, :1].sigmoid().squeeze())
    assert uamp.attack(binary, binary.graph, X).label.tolist() == (X[:, 0] > 0).tolist()
    values = imported(lambda x: body(x).sigmoid(), regression=True)
    np.testing.assert_allclose(values(values.graph, X), body(X).sigmoid())


def test_probabilities_that_are_averaged_keep_their_sigmoid_even_where_all_rows_are_equal():
    model = uamp.from_torch(
        net_of(lambda x: x.sigmoid().mean(0, keepdim=True)), torch.ones_like(X), EDGES, multilabel=False
    )
    np.testing.assert_allclose(model(model.graph, X), X.sigmoid().mean(0, keepdim=True))


def test_features_that_are_passed_twice_are_features_both_times():
    conv = pyg.GCN2Conv(4, 0.5).double().eval()
    model = uamp.from_torch(conv, X, X, EDGES)
    np.testing.assert_allclose(model(model.graph, -X), conv(-X, -X, EDGES).detach())
    holder = Net(lambda net, x, edges, data: conv(x, data.x, edges)).eval()
    for model in (uamp.from_torch(conv, X, X[:], EDGES), uamp.from_torch(holder, X, EDGES, Data(X))):
        np.testing.assert_allclose(model(model.graph, -X), conv(-X, -X, EDGES).detach())
    with pytest.raises(ValueError, match="a copy or a view"):
        uamp.from_torch(holder, X, EDGES, Data(X.clone()))


class Caching(torch.nn.Module):
    """It keeps the first value of `compute(x, edges)` under `name`, and gives `use(x, value)`."""

    def __init__(self, name, compute, use):
        super().__init__()
        self.name, self.compute, self.use = name, compute, use
        setattr(self.eval(), name, None)

    def forward(self, x, edges):
        if getattr(self, self.name) is None:
            setattr(self, self.name, self.compute(x, edges))
        return self.use(x, getattr(self, self.name))


@pytest.mark.parametrize(
    ("build", "older"),
    [
        (lambda: pyg.GCNConv(4, 2, cached=True).double().eval(), (X, EDGES % 5)),
        (
            lambda: Caching("kept", lambda x, e: e + 0, lambda x, e: x.index_add(0, e[1], x[e[0]])),
            (X, EDGES % 5),
        ),
        (lambda: Caching("doubled", lambda x, e: 2 * x, torch.add), (X, EDGES)),
    ],
)
def test_a_cache_of_an_older_graph_or_of_features_is_refused_and_none_is_left_behind(build, older):
    net = build()
    model = uamp.from_torch(net, X, EDGES)
    np.testing.assert_allclose(model(model.graph, -X), copy.deepcopy(net)(-X, EDGES).detach())
    net(*older)
    with pytest.raises(ValueError, match="cached from earlier features or an older graph"):
        uamp.from_torch(net, X, EDGES)


def test_features_that_do_not_come_first_are_asked_for_and_then_found():
    adjacency = torch.eye(6).double().roll(1, 0)
    for first, forward in [
        (adjacency, lambda net, adjacency, x: adjacency @ x),
        (SimpleNamespace(matrix=adjacency), lambda net, graph, x: graph.matrix @ x),
        (Data(adjacency=adjacency), lambda net, data, x: data.adjacency @ x),
    ]:
        with pytest.raises(ValueError, match=r"first argument.*with `inputs=`"):
            uamp.from_torch(Net(forward).eval(), first, X)
        model = uamp.from_torch(Net(forward).eval(), first, X, inputs=X)
        np.testing.assert_allclose(model(model.graph, -X), -X.roll(1, 0))


def test_outputs_in_bfloat16_and_a_module_that_needs_numpy_import_as_opaque():
    for function in (lambda x: x.bfloat16(), lambda x: torch.from_numpy(np.tanh(x.numpy()))):
        model = imported(function)
        assert "opaque" in model.describe()
        np.testing.assert_array_equal(model(model.graph, -X), function(-X).double())


def test_a_cache_outside_the_module_is_refused():
    kept = []
    with pytest.raises(ValueError, match="cached a value from earlier features"):
        imported(lambda x: kept.append(2 * x) or x + kept[0])


def test_a_cache_of_the_same_graph_is_taken():
    conv = pyg.GCNConv(4, 2, cached=True).double().eval()
    expected = conv(-X, EDGES).detach()
    model = uamp.from_torch(conv, X, EDGES)
    np.testing.assert_allclose(model(model.graph, -X), expected)


def test_a_gradient_that_does_not_match_the_outputs_is_dropped():
    model = imported(lambda x: x + 5 * x.tanh().detach())
    with torch.inference_mode():
        moments = uamp.propagate(model, model.graph, X, NOISE, method="t1")
    np.testing.assert_allclose(moments.variance, 0.01 * (6 - 5 * X.tanh() ** 2) ** 2, rtol=1e-6)


def test_noise_along_the_edges_needs_a_graph_that_was_found(tmp_path):
    uamp.save_model(uamp.from_torch(torch.nn.Linear(4, 2).double().eval(), X), tmp_path / "m.safetensors")
    model = uamp.load_model(tmp_path / "m.safetensors")
    with pytest.raises(ValueError, match="the import found none"):
        uamp.propagate(model, model.graph, X, uamp.GraphCoupledNoise(np.eye(4), coupling=1))


def test_a_model_prints_as_its_description():
    for model in (imported(F.relu), imported(torch.exp), uamp.GCN.from_weights([(np.eye(4), None)])):
        assert str(model) == model.describe()


def test_a_dense_layer_may_return_its_batch_of_one_graph():
    conv, adjacency = pyg.DenseGCNConv(4, 2).double().eval(), torch.ones(6, 6).tril().double()
    model = uamp.from_torch(conv, X, adjacency)
    np.testing.assert_allclose(model(model.graph, -X), conv(-X, adjacency)[0].detach())


def test_a_data_object_keywords_and_arrays_are_taken_as_forward_takes_them():
    conv, weights = pyg.GCNConv(4, 2).double().eval(), torch.arange(7.0, dtype=torch.float64)
    expected = conv(X, EDGES, weights).detach()
    on_data = Net(lambda net, data: net.conv(data.x, data.edge_index, data.edge_weight), conv=conv).eval()
    with torch.inference_mode():
        models = [
            uamp.from_torch(on_data, Data(X, EDGES, edge_weight=weights)),
            uamp.from_torch(conv, X.numpy(), edge_index=EDGES, edge_weight=weights),
        ]
    for model in models:
        assert isinstance(model, ExactModel)
        np.testing.assert_allclose(
            model(uamp.Graph.from_edge_index(EDGES.flip(1), 6, weights.flip(0)), X), expected
        )


def test_hops_are_not_multiplied_out_and_the_features_are_narrowed_first():
    nodes = 500
    edges, x = torch.randint(nodes, (2, 4 * nodes)), torch.randn(nodes, 200)
    for conv in (pyg.SGConv(200, 3, K=10), pyg.SAGEConv(200, 3), pyg.ChebConv(200, 3, K=4)):
        model = uamp.from_torch(conv.eval(), x, edges)
        assert max(op.operator.nnz for op in model.form.all_of(Aggregate)) <= 5 * nodes
        assert max(receptive_field(model, model.graph, x, NOISE, [0]).widths) <= 12


def test_an_opaque_module_has_first_order_moments_smoothing_and_an_attack_in_float32():
    net, x, (edges,) = example(lambda: two(OpaqueConv), "edges", torch.float32)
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
