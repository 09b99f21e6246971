"""Models as people write them in PyTorch and PyTorch Geometric, with random weights, on one small graph."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

with warnings.catch_warnings(action="ignore"):
    import torch_geometric.nn as pyg

NODES, EDGES, GRAPHS, FEATURES, HIDDEN, CLASSES = 24, 70, 3, 7, 5, 3


class Net(nn.Module):
    """`forward(net, x, edge_index, *extra)`, with the modules as attributes."""

    def __init__(self, forward: Callable[..., Tensor], **modules: nn.Module) -> None:
        super().__init__()
        self.run = forward
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, *arguments: Any) -> Tensor:
        return self.run(self, *arguments)


class WeightedMean(pyg.MessagePassing):
    """A user's own layer."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(aggr="mean")
        self.own, self.other = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs)

    def forward(self, x: Tensor, edge_index: Tensor, weight: Tensor) -> Tensor:
        return self.own(x) + self.propagate(edge_index, x=x, weight=weight)

    def message(self, x_i: Tensor, x_j: Tensor, weight: Tensor) -> Tensor:
        return weight[:, None] * torch.tanh(self.other(x_j - x_i))


class OpaqueConv(pyg.GATConv):
    """uamp has no rule for a sine."""

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return super().forward(x, edge_index).sin()


def two(layer: Callable[[int, int], nn.Module], activation: Callable = F.relu) -> Net:
    return Net(
        lambda net, x, *graph: net.second(activation(net.first(x, *graph)), *graph),
        first=layer(FEATURES, HIDDEN),
        second=layer(HIDDEN, CLASSES),
    )


def mlp(inputs: int, outputs: int) -> nn.Module:
    return pyg.MLP([inputs, HIDDEN, outputs])


def after_mlp(propagation: nn.Module) -> Net:
    return Net(
        lambda net, x, edges: net.spread(net.mlp(x), edges), mlp=mlp(FEATURES, CLASSES), spread=propagation
    )


def between_linears(step: Callable[..., Tensor], width: int = HIDDEN, **modules: nn.Module) -> Net:
    return Net(
        lambda net, x, *graph: net.last(step(net, net.first(x).relu(), *graph)),
        first=nn.Linear(FEATURES, HIDDEN),
        last=nn.Linear(width, CLASSES),
        **modules,
    )


def residual_step(net: Any, h: Tensor, edges: Tensor) -> Tensor:
    for conv, norm in zip(net.convs, net.norms, strict=True):
        h = h + F.dropout(F.relu(norm(conv(h, edges)), inplace=True), training=net.training)
    return h


def residual(norm: Callable[[int], nn.Module]) -> Net:
    convs, norms = (
        nn.ModuleList(make() for _ in range(2))
        for make in (lambda: pyg.GCNConv(HIDDEN, HIDDEN), lambda: norm(HIDDEN))
    )
    return between_linears(residual_step, convs=convs, norms=norms)


def gcnii_step(net: Any, first: Tensor, edges: Tensor) -> Tensor:
    h = first
    for conv in net.convs:
        h = conv(h, first, edges).relu()
    return h


def pooled(pool: Callable[..., Tensor]) -> Net:
    conv = pyg.GINConv(mlp(HIDDEN, HIDDEN))
    return between_linears(lambda net, h, edges, batch: pool(net.conv(h, edges).relu(), batch), conv=conv)


def by_hand(product: Callable[[Tensor, Tensor], Tensor]) -> Net:
    return Net(
        lambda net, x, adjacency: F.log_softmax(
            product(adjacency, net.second(product(adjacency, net.first(x)).relu())), dim=1
        ),
        first=nn.Linear(FEATURES, HIDDEN),
        second=nn.Linear(HIDDEN, CLASSES),
    )


def stack(kind: type, **options: Any) -> nn.Module:
    return kind(FEATURES, HIDDEN, num_layers=3, out_channels=CLASSES, **options)


# Each model's builder, and the arguments that it takes after the features.
ZOO: dict[str, tuple[Callable[[], nn.Module], str]] = {
    "GCNConv": (lambda: two(pyg.GCNConv), "edges"),
    "GCNConv, improved, cached, with edge weights": (
        lambda: two(lambda i, o: pyg.GCNConv(i, o, improved=True, cached=True)),
        "edges weights",
    ),
    "GCNConv, not normalised, target to source": (
        lambda: two(lambda i, o: pyg.GCNConv(i, o, normalize=False, flow="target_to_source")),
        "edges",
    ),
    "GCNConv on a sparse `adj_t`, GELU": (lambda: two(pyg.GCNConv, F.gelu), "csr"),
    "SAGEConv": (lambda: two(pyg.SAGEConv), "edges"),
    "SAGEConv with `project`, on a sparse `adj_t`": (
        lambda: two(lambda i, o: pyg.SAGEConv(i, o, project=True)),
        "csr",
    ),
    "GraphConv, leaky ReLU": (lambda: two(pyg.GraphConv, F.leaky_relu), "edges weights"),
    "GINConv with BatchNorm": (
        lambda: two(lambda i, o: pyg.GINConv(mlp(i, o), eps=0.3, train_eps=True)),
        "edges",
    ),
    "GINEConv": (lambda: two(lambda i, o: pyg.GINEConv(mlp(i, o), edge_dim=2)), "edges attributes"),
    "APPNP": (lambda: after_mlp(pyg.APPNP(K=10, alpha=0.1)), "edges"),
    "GCN2Conv (GCNII)": (
        lambda: between_linears(
            gcnii_step,
            convs=nn.ModuleList(pyg.GCN2Conv(HIDDEN, 0.1, 0.5, k, shared_weights=k < 3) for k in (1, 2, 3)),
        ),
        "edges",
    ),
    "SGConv": (lambda: pyg.SGConv(FEATURES, CLASSES, K=3), "edges"),
    "SSGConv": (lambda: pyg.SSGConv(FEATURES, CLASSES, alpha=0.1, K=4), "edges"),
    "TAGConv, ELU": (lambda: two(pyg.TAGConv, F.elu), "edges"),
    "ChebConv, tanh": (lambda: two(lambda i, o: pyg.ChebConv(i, o, K=3), torch.tanh), "edges"),
    "MixHopConv": (
        lambda: between_linears(
            lambda net, h, edges: net.conv(h, edges).relu(), 6, conv=pyg.MixHopConv(HIDDEN, 2)
        ),
        "edges",
    ),
    "RGCNConv": (lambda: two(lambda i, o: pyg.RGCNConv(i, o, num_relations=4)), "edges types"),
    "RGCNConv with bases, SiLU": (
        lambda: two(lambda i, o: pyg.RGCNConv(i, o, 3, num_bases=2), F.silu),
        "edges types",
    ),
    "ClusterGCNConv, softplus": (
        lambda: two(lambda i, o: pyg.ClusterGCNConv(i, o, 0.5), F.softplus),
        "edges",
    ),
    "LEConv, GELU's tanh form": (lambda: two(pyg.LEConv, nn.GELU("tanh")), "edges weights"),
    "LGConv": (lambda: after_mlp(pyg.LGConv()), "edges"),
    "DirGNNConv, sigmoid": (
        lambda: two(lambda i, o: pyg.DirGNNConv(pyg.SAGEConv(i, o)), torch.sigmoid),
        "edges",
    ),
    "EdgeConv with sums": (lambda: two(lambda i, o: pyg.EdgeConv(mlp(2 * i, o), aggr="add")), "edges"),
    "MFConv, SELU": (lambda: two(lambda i, o: pyg.MFConv(i, o, max_degree=12), F.selu), "edges"),
    "GeneralConv with two heads": (lambda: two(lambda i, o: pyg.GeneralConv(i, o, heads=2)), "edges"),
    "DenseSAGEConv": (
        lambda: Net(lambda net, x, dense: net.conv(x, dense)[0], conv=pyg.DenseSAGEConv(FEATURES, CLASSES)),
        "dense",
    ),
    "Residual GCN with BatchNorm": (lambda: residual(nn.BatchNorm1d), "edges"),
    "`models.GCN` with jumping knowledge": (lambda: stack(pyg.GCN, jk="cat", norm="batch"), "edges"),
    "`models.GraphSAGE`, PReLU for each channel": (
        lambda: stack(pyg.GraphSAGE, act=nn.PReLU(HIDDEN)),
        "edges",
    ),
    "GIN with mean pooling": (lambda: pooled(pyg.global_mean_pool), "edges batch"),
    "GIN with sum pooling": (lambda: pooled(pyg.global_add_pool), "edges batch"),
    "A GCN by hand, with `torch.spmm` and `log_softmax`": (lambda: by_hand(torch.spmm), "coo"),
    "A GCN by hand, with a dense adjacency": (lambda: by_hand(torch.mm), "dense"),
    "A user's own `MessagePassing` layer": (lambda: two(WeightedMean), "edges weights"),
    "GATConv": (lambda: two(lambda i, o: pyg.GATConv(i, o, heads=2, concat=False), F.elu), "edges"),
    "GATv2Conv": (lambda: two(pyg.GATv2Conv), "edges"),
    "TransformerConv": (lambda: two(pyg.TransformerConv), "edges"),
    "SAGEConv with max aggregation": (lambda: two(lambda i, o: pyg.SAGEConv(i, o, aggr="max")), "edges"),
    "ResGatedGraphConv": (lambda: two(pyg.ResGatedGraphConv), "edges"),
    "ARMAConv with two stacks": (
        lambda: two(lambda i, o: pyg.ARMAConv(i, o, num_stacks=2, act=torch.tanh)),
        "edges",
    ),
    "Residual GCN with LayerNorm": (lambda: residual(nn.LayerNorm), "edges"),
    "GIN with max pooling": (lambda: pooled(pyg.global_max_pool), "edges batch"),
}
BEYOND_ACTIVATIONS = [
    "GATConv",
    "GATv2Conv",
    "TransformerConv",
    "SAGEConv with max aggregation",
    "ResGatedGraphConv",
    "Residual GCN with LayerNorm",
    "GIN with max pooling",
]


def example(
    build: Callable[[], nn.Module], takes: str, dtype: torch.dtype, seed: int = 0
) -> tuple[nn.Module, Tensor, list[Tensor]]:
    """The module in evaluation mode, its features, and its other arguments."""
    torch.manual_seed(seed)
    net = build().to(dtype).eval()
    for name, values in net.state_dict().items():
        if values.is_floating_point():
            values += 0.3 * (torch.rand_like(values) if "running_var" in name else torch.randn_like(values))
    # Directed, with repeats and loops, and the last node is isolated.
    edges, weights = torch.randint(NODES - 1, (2, EDGES)), torch.rand(EDGES, dtype=dtype) + 0.2
    given = graph_arguments(edges, weights, NODES)
    return net, torch.randn(NODES, FEATURES, dtype=dtype), [given[name] for name in takes.split()]


def graph_arguments(edges: Tensor, weights: Tensor, nodes: int) -> dict[str, Tensor]:
    """Each way in which a model of the zoo takes its graph."""
    dense = weights.new_zeros(nodes, nodes).index_put((edges[1], edges[0]), weights, accumulate=True)
    with warnings.catch_warnings(action="ignore"):
        matrices = {"dense": dense, "coo": dense.to_sparse(), "csr": dense.to_sparse_csr()}
    return matrices | {
        "edges": edges,
        "weights": weights,
        "attributes": torch.randn(len(weights), 2, dtype=weights.dtype),
        "types": torch.randint(3, weights.shape),
        "batch": torch.arange(nodes) * GRAPHS // nodes,
    }
