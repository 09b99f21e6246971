"""Attention, normalisations, maxima and products as people write them, against PyTorch itself."""

from collections import Counter

import numpy as np
import pytest

import uamp

torch = pytest.importorskip("torch")
pytest.importorskip("torch_geometric")

from torch_geometric.utils import scatter, segment, softmax

from _zoo import Net, example, pyg, two
from pytorch_models import arguments_on, random_graph

F = torch.nn.functional
X = torch.randn(6, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
C = X.flip(0).roll(1, 1)
SOURCES, TARGETS = EDGES = torch.tensor([[0, 1, 1, 2, 4, 5, 5, 5], [1, 0, 2, 3, 3, 3, 0, 0]])
REPEATED = (torch.tensor([0, 3, 3, 4]), torch.tensor([1, 1, 2, 0]), C[0], (3, 6))


def total(x, index=TARGETS):
    return scatter(x, index, 0, 6)


def reduced(start, x, reduce="amax", include_self=True):
    return start.scatter_reduce(0, TARGETS[:, None].expand_as(x), x, reduce, include_self=include_self)


def attention(x, shift=lambda s: reduced(torch.full((6, 4), -torch.inf).double(), s), guard=0.0, to=TARGETS):
    scores = x[SOURCES] - 2 * x[TARGETS]
    terms = (scores - shift(scores)[TARGETS]).exp()
    return total(terms / (total(terms)[TARGETS] + guard) * x[SOURCES], to)


def divided_last(x):
    terms = x[:, :1].exp()
    index = torch.tensor([0, 1, 1, 0, 2, 2])
    return scatter(terms * x, index) / scatter(terms, index)


def heads_last(x):
    weights = softmax(x[SOURCES, :2], TARGETS, num_nodes=6).unsqueeze(1) * C.view(-1)[:8, None, None]
    return total(weights.expand(-1, 2, -1) * x[SOURCES].view(8, 2, 2)).flatten(1)


def by_variance(x):
    mean = x.mean(-1, keepdim=True)
    return (x - mean) / torch.sqrt((x - mean).pow(2).mean(-1, keepdim=True) + 0.3)


# Each function, and the operations beyond activations that it must become.
EXACT = {
    "attention by hand": (lambda x: attention(x, guard=1e-16), "attention"),
    "attention with any shift": (lambda x: attention(x, lambda s: s.max().expand(6, 4)), "attention"),
    "attention that divides last": (divided_last, "attention"),
    "attention with heads last and edge weights": (heads_last, "attention"),
    "attention with transposed factors": (
        lambda x: ((x.softmax(0) * C).T * x.T).sum(1)[None],
        "attention",
    ),
    "attention on constants": (lambda x: total(softmax(x[SOURCES], TARGETS) * C[SOURCES]), "attention"),
    "attention by offsets": (
        lambda x: scatter(softmax(x, ptr=torch.tensor([0, 2, 2, 6])) * x, torch.tensor([0, 0, 2, 2, 2, 2])),
        "attention",
    ),
    "attention over all rows": (lambda x: (x[:, :1].softmax(0) * x).sum(0, keepdim=True), "attention"),
    "LayerNorm": (lambda x: F.layer_norm(x, [4], C[0], C[1], 0.1), "normalise"),
    "LayerNorm of each head": (lambda x: F.layer_norm(x.view(6, 2, 2), [2]).flatten(1), "normalise " * 2),
    "LayerNorm by the variance": (by_variance, "normalise"),
    "LayerNorm by the deviation": (
        lambda x: C[0] * (x - x.mean(1, keepdim=True)) / (x.std(1, keepdim=True) + 0.2) + C[1],
        "normalise",
    ),
    "LayerNorm by rsqrt": (
        lambda x: (x.var(1, unbiased=False) + 0.1).rsqrt()[:, None] * (x - x.mean(1)[:, None]),
        "normalise",
    ),
    "RMSNorm": (lambda x: F.rms_norm(x, [4], C[0], 0.2), "normalise"),
    "L2 with a floor": (lambda x: F.normalize(x, eps=1.5), "normalise"),
    "L2 with a gain": (lambda x: x * (3 / (2 * x.norm(dim=1, keepdim=True) + 0.1)), "normalise"),
    "cosine": (lambda x: F.cosine_similarity(x[SOURCES], x[TARGETS])[:, None], "normalise normalise product"),
    "max of neighbours": (lambda x: scatter(x[SOURCES], TARGETS, 0, 6, "max"), "maximum"),
    "min of neighbours": (lambda x: scatter(x[SOURCES], TARGETS, 0, 6, "min"), "maximum"),
    "max with self": (lambda x: reduced(x, x[SOURCES]), "maximum"),
    "min without self": (lambda x: reduced(x, x[SOURCES], "amin", False), "maximum"),
    "max with constants": (
        lambda x: reduced(C, x[SOURCES]) + reduced(C, x[SOURCES], "amin", False),
        "maximum " * 2,
    ),
    "min of segments": (lambda x: segment(x, torch.tensor([0, 2, 2, 6]), "min"), "maximum"),
    "max by a sparse product": (
        lambda x: torch.sparse.mm(torch.sparse_csr_tensor(*REPEATED), x, "amax"),
        "maximum",
    ),
    "max pooling": (lambda x: pyg.global_max_pool(x, None) - x.amin(), "maximum " * 2),
    "jumping knowledge": (lambda x: pyg.JumpingKnowledge("max")([x, x.tanh(), -x]), "maximum"),
    "pairs": (lambda x: torch.minimum(x, x[:1]) + torch.maximum(C, x), "maximum"),
    "a gate": (lambda x: torch.lerp(x, C, x[:, :1].sigmoid()) * x.sum(0), "product " * 2),
    "a square": (lambda x: x**2, "product"),
    "dot products": (lambda x: torch.einsum("ec,ec->e", x[SOURCES], x[TARGETS])[:, None], "product"),
}


def imported(function):
    return uamp.from_torch(Net(lambda net, x, edges: function(x)).eval(), X, EDGES, regression=True)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("name", EXACT)
def test_each_becomes_one_operation_with_pytorchs_outputs_and_derivatives(name):
    function, operations = EXACT[name]
    model = imported(function)
    assert not getattr(model, "obstacle", None)
    assert Counter(op.rule for op in model.form.beyond_activations) == Counter(operations.split())
    for x in (1e-3 * C, 30 * C, C):
        np.testing.assert_allclose(model(model.graph, x), function(x), rtol=1e-11, atol=1e-12)
    if "sparse" not in name:
        first_order = uamp.propagate(model, model.graph, X, uamp.IndependentNoise(1), method="t1")
        jacobian = torch.autograd.functional.jacobian(function, X)
        np.testing.assert_allclose(first_order.variance, jacobian.square().sum((2, 3)), atol=1e-10)


@pytest.mark.parametrize(
    ("function", "obstacle"),
    [
        (lambda x: attention(x, guard=1e-6), "exp"),
        (lambda x: attention(x, lambda s: s.max().expand(6, 4), 1e-16), "exp"),
        (lambda x: attention(x, lambda s: reduced(torch.zeros(6, 4).double(), s), 1e-16), "exp"),
        (lambda x: attention(x, lambda s: reduced(0 * x, s.flip(0), include_self=False), 1e-16), "exp"),
        (lambda x: attention(x, to=SOURCES), "exp"),
        (lambda x: total(x[SOURCES].exp() / total(x[TARGETS].exp())[TARGETS]), "exp"),
        (lambda x: total((e := x[SOURCES].exp()) / total(e * C[SOURCES].abs())[TARGETS]), "exp"),
        (lambda x: total((e := x[SOURCES].exp()) / total(e)[TARGETS.roll(1)]), "exp"),
        (lambda x: softmax(x[SOURCES], TARGETS), "exp .other than in a softmax"),
        (lambda x: x / (x.std(1, keepdim=True) + 0.1), "std .other than to divide a row by its own length"),
        (lambda x: x / x.norm(dim=1, keepdim=True).flip(0), "norm"),
        (lambda x: x / (x * x.flip(1)).sum(1, keepdim=True).add(1e6).sqrt(), "sqrt"),
        (lambda x: x / (x * x * C[0].abs()).sum(1, keepdim=True).sqrt(), "sqrt"),
        (lambda x: (x + 1e-11) / (x.norm(dim=1, keepdim=True) + 0.1), "norm"),
        (lambda x: x / (x.norm(dim=1, keepdim=True).clamp(min=1e-9) + 1e-9), "norm"),
        (lambda x: (x.relu() / x.relu().norm(dim=1, keepdim=True)).nan_to_num(-1), "div .with no epsilon"),
        (
            lambda x: torch.where((y := x / x.norm(dim=1, keepdim=True)).isnan(), -1.0, y),
            "div .with no epsilon",
        ),
        (lambda x: F.normalize(x, p=1), "norm"),
        (lambda x: F.normalize(x, dim=0), "norm"),
        (lambda x: F.layer_norm(x, [6, 4]), "a normalisation over the rows"),
        (lambda x: reduced(torch.full((6, 4), -torch.inf).double(), x[SOURCES]).tanh(), "infinite"),
        (lambda x: x + x.max(1, keepdim=True).indices, "part"),
        (lambda x: x @ x.T, "all pairs of rows"),
    ],
)
def test_what_only_looks_like_them_is_opaque(function, obstacle):
    model = imported(function)
    with pytest.raises(ValueError, match=f"opaque: it uses .*{obstacle}"):
        model.form_on(model.graph)


LAYERS = {
    "GAT with edge features": (lambda i, o: pyg.GATConv(i, o, 2, False, edge_dim=2), "edges attributes"),
    "GAT without loops": (lambda i, o: pyg.GATConv(i, o, add_self_loops=False), "edges"),
    "a gated transformer": (
        lambda i, o: pyg.TransformerConv(i, o, 2, False, True, edge_dim=2),
        "edges attributes",
    ),
    "normalised SAGE with min": (lambda i, o: pyg.SAGEConv(i, o, "min", normalize=True), "edges"),
    "LayerNorm on the edges": (
        lambda i, o: pyg.EdgeConv(pyg.MLP([2 * i, 4, o], norm=torch.nn.LayerNorm(4))),
        "edges",
    ),
    "softmax aggregation": (lambda i, o: pyg.SAGEConv(i, o, pyg.SoftmaxAggregation(0.7)), "edges"),
}


@pytest.mark.parametrize(
    "name", [*[*LAYERS][:1], *(pytest.param(n, marks=pytest.mark.slow) for n in [*LAYERS][1:])]
)
def test_layers_follow_any_graph_even_one_without_edges(name):
    layer, takes = LAYERS[name]
    net, x, arguments = example(lambda: two(layer), takes, torch.float64)
    inputs = {"x": x, "attributes": arguments[1]} if "attributes" in takes else x
    model = uamp.from_torch(net, x, *arguments, inputs=inputs, regression=True)
    assert model.program
    tiny = [uamp.Graph.from_edges(np.array(edges, int).reshape(-1, 2), 2) for edges in ([], [0, 1])]
    for graph in (random_graph(40, 0, weighted=False), *tiny):
        features, arguments = arguments_on(graph, takes)
        np.testing.assert_allclose(model(graph, features), net(*arguments).detach(), atol=1e-10)
