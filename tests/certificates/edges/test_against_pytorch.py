"""`edge_radius` against running the module on every set of changes."""

from itertools import combinations, permutations

import numpy as np
import pytest

import uamp
from uamp import edge_radius
from uamp.certificates.edges.hops import Hop

torch = pytest.importorskip("torch")
pytest.importorskip("torch_geometric")

from _zoo import CLASSES, FEATURES, HIDDEN, ZOO, Net, between_linears, graph_arguments, pyg, two  # noqa: E402

NODES = 8


class Case:
    """A small graph with a self-loop and a repeated edge, whose last node has only a candidate."""

    def __init__(self, net, takes, seed, *, directed, budget, **task):
        rng, self.net, self.takes = np.random.default_rng(seed), net.double().eval(), takes.split()
        pairs = rng.permutation([p for p in permutations(range(NODES - 1), 2) if directed or p[0] < p[1]])
        self.candidates = np.array([pairs[-1], [0, NODES - 1]])[: 2 * ("attributes" not in takes)]
        self.pairs = [*map(tuple, pairs[:9]), *map(tuple, self.candidates)]
        both = lambda edges: edges if directed else np.vstack([edges, edges[:, ::-1]])  # noqa: E731
        listed = np.vstack([both(pairs[[*range(9), 0]]), pairs[:1, [1, 1]]])
        weights = (
            rng.uniform(0.2, 2, len(listed))
            if {"weights", "csr", "dense"} & {*self.takes}
            else np.ones(len(listed))
        )
        self.graph, self.edges = (
            uamp.Graph.from_edges(listed, NODES, weights),
            np.vstack([listed, both(self.candidates)]),
        )
        self.keys = [tuple(edge if directed else sorted(edge)) for edge in self.edges]
        self.x, attributes = (
            torch.tensor(rng.normal(size=shape)) for shape in [(NODES, FEATURES), (len(self.edges), 2)]
        )
        self.given = {
            "edges": torch.tensor(self.edges),
            "weights": torch.tensor(np.append(weights, np.ones(len(self.edges) - len(listed)))),
            "attributes": attributes,
        }
        self.sets = [each for count in range(budget + 1) for each in combinations(self.pairs, count)]
        self.sizes, self.budget, self.task = np.array([len(each) for each in self.sets]), budget, task

    def present(self, made):
        return (np.arange(len(self.edges)) < len(self.graph.edges)) ^ [key in made for key in self.keys]

    def arguments(self, sets):
        """For a copy of the graph after each set."""
        copy, edge = np.nonzero([self.present(made) for made in sets])
        given = {name: values[edge] for name, values in self.given.items()}
        given["edges"] = (given["edges"] + NODES * torch.tensor(copy)[:, None]).T
        if {"csr", "dense"} & {*self.takes}:
            given = graph_arguments(given["edges"], given["weights"], NODES * len(sets))
        return [self.x.repeat(len(sets), 1), *(given[name] for name in self.takes)]

    def outputs(self, sets):
        with torch.no_grad():
            if getattr(self.net, "pools", False):
                return np.stack([self.net(*self.arguments([made])) for made in sets])
            return self.net(*self.arguments(sets)).reshape(len(sets), NODES, -1).numpy()

    def imported(self):
        arguments = self.arguments([()])
        inputs = (
            {"x": arguments[0], "attributes": arguments[2]} if "attributes" in self.takes else arguments[0]
        )
        return uamp.from_torch(self.net, *arguments, inputs=inputs, **self.task), self.graph, inputs

    def radius(self, problem, **options):
        return edge_radius(*problem, candidates=self.candidates, budget=self.budget, **options)

    def after_attacks(self, result):
        sets = [[*map(tuple, result.changes(node))] for node in result.nodes]
        return self.outputs(sets)[np.arange(len(sets)), result.nodes]


@pytest.mark.parametrize("layers", [2, 3])
@pytest.mark.parametrize("kind", [pyg.GCN, pyg.GraphSAGE, pyg.GIN])
def test_the_radius_is_that_of_trying_every_set_of_up_to_three_changes(kind, layers):
    torch.manual_seed(layers)
    net = Net(
        lambda net, x, edges: net.head(net.body(x, edges)),
        body=kind(FEATURES, HIDDEN + 3, layers),
        head=torch.nn.Linear(HIDDEN + 3, CLASSES),
    )
    cases = [Case(net, "edges", seed, directed=seed % 2, budget=3) for seed in range(4)]
    net.head.bias.data -= torch.tensor(
        np.median(cases[0].outputs([()])[0], axis=0)
    )  # So that all classes occur.
    model, seen = cases[0].imported()[0], set()
    for case in cases:
        result, labels = case.radius((model, case.graph, case.x)), case.outputs(case.sets).argmax(axis=2)
        fewest = np.where(labels != labels[0], case.sizes[:, None], np.inf).min(axis=0)
        np.testing.assert_array_equal(result.label, labels[0])
        np.testing.assert_array_equal(result.attack, fewest)
        np.testing.assert_array_equal(result.radius, np.minimum(fewest - 1, 3))
        np.testing.assert_array_equal(case.after_attacks(result).argmax(axis=1) != labels[0], fewest < np.inf)
        seen |= set(fewest)
    assert {1, 2, np.inf} <= seen


def whole(net):
    """Copies of a graph may affect each other, so it gets one at a time."""
    net.pools = True
    return net


def by_hand(scale):
    """Sums over the neighbours, times a function of the degrees."""

    def step(net, h, edges):
        degrees = torch.zeros(len(h), dtype=h.dtype).index_add(
            0, edges[1], torch.ones_like(edges[1], dtype=h.dtype)
        )
        return (
            h
            + torch.zeros_like(h).index_add(0, edges[1], h[edges[0]] * scale(degrees, edges)[:, None]).tanh()
        )

    return lambda: whole(between_linears(step)), "edges"


def dense_step(net, h, adjacency):
    looped = adjacency + torch.eye(len(h), dtype=h.dtype)
    scale = looped.sum(1).rsqrt()
    normalised = scale[:, None] * looped * scale
    return normalised @ (normalised @ h).relu()


def if_linked(net, h, edges):
    linked = torch.zeros(len(h), dtype=bool).scatter_add(0, edges[1], torch.ones_like(edges[1], dtype=bool))
    return (linked.to(h.dtype)[:, None] * h).index_add(0, edges[1], h[edges[0]])


def over_lines(net, h, edges, lines):
    source, target = edges
    for message in net.messages:
        h = h.index_add(0, target, message(torch.cat([h[source], h[target], 3 * lines], 1)).relu())
    return h


def grid():
    messages = torch.nn.ModuleList(torch.nn.Linear(2 * HIDDEN + 2, HIDDEN) for _ in range(2))
    return between_linears(over_lines, messages=messages)


def pooled():
    net = between_linears(
        lambda net, h, edges: net.conv(h, edges).relu().mean(0, keepdim=True),
        conv=pyg.GCNConv(HIDDEN, HIDDEN),
    )
    return whole(net)


PROVED = {
    **{
        name: ZOO[name]
        for name in [
            "GCNConv, not normalised, target to source",
            "SAGEConv with `project`, on a sparse `adj_t`",
            "DenseSAGEConv",
            "GINEConv",
            "TAGConv, ELU",
            "DirGNNConv, sigmoid",
            "A user's own `MessagePassing` layer",
            "`models.GCN` with jumping knowledge",
        ]
    },
    "weighted GCN": (
        lambda: two(lambda i, o: pyg.GCNConv(i, o, improved=True), torch.nn.GELU()),
        "edges weights",
    ),
    "GCN without loops": (lambda: two(lambda i, o: pyg.GCNConv(i, o, add_self_loops=False)), "edges weights"),
    "other powers": by_hand(lambda d, edges: (d + 2).pow(0.7)[edges[0]] / d.clamp(min=2).sqrt()[edges[1]]),
    "dense GCN": (lambda: between_linears(dense_step), "dense"),
    "mean pooling": (pooled, "edges"),
    "a power grid's surrogate": (grid, "edges attributes"),
}
ONLY_ATTACKED = {
    "attention": ZOO["GATv2Conv"],
    "maximum": ZOO["SAGEConv with max aggregation"],
    "LayerNorm": ZOO["Residual GCN with LayerNorm"],
    "opaque": (lambda: two(pyg.GCNConv, torch.sin), "edges"),
    "capped degrees": by_hand(lambda d, edges: 1 / d.clamp(1, 500)[edges[1]]),
    "having a neighbour": (lambda: between_linears(if_linked), "edges"),
    "mean degree": by_hand(lambda d, edges: (d / d.mean())[edges[1]]),
    "degrees of neighbours": by_hand(lambda d, edges: d.index_add(0, edges[1], d[edges[0]])[edges[1]]),
}


def limited(build, takes, seed):
    """A case, its import, and each output's true least value after up to two changes."""
    torch.manual_seed(seed)
    case = Case(build(), takes, seed, directed=seed % 2, budget=2, regression=True)
    outputs = case.outputs(case.sets)
    return (
        case,
        case.imported(),
        outputs,
        np.where(np.arange(CLASSES) == seed % CLASSES, outputs.min(axis=0), -np.inf),
    )


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "name"), [*enumerate(PROVED)])
def test_a_limit_is_proved_just_below_the_true_least_value_and_broken_just_above(seed, name):
    case, problem, outputs, least = limited(*PROVED[name], seed)
    assert (case.radius(problem, below=least - 1e-6).radius == 2).all()
    assert (case.radius(problem, below=least + 1e-9).radius < 2).all()
    result = case.radius(problem, below=least + 1e-3)
    fewest = np.where((outputs < least + 1e-3).any(axis=2), case.sizes[:, None], np.inf).min(axis=0)
    assert result.why_unproved is None
    np.testing.assert_array_equal(result.attack, fewest)
    np.testing.assert_array_equal(result.radius, fewest - 1)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "name"), [*enumerate(ONLY_ATTACKED)])
def test_any_other_dependence_on_the_edges_gets_no_proof_but_an_attack(seed, name):
    case, problem, outputs, least = limited(*ONLY_ATTACKED[name], seed)
    limit, nodes = (least + outputs[0]) / 2 - 1e-4, [0, 1, 2]
    result = case.radius(problem, below=limit, nodes=nodes)
    fewest = np.where((outputs < limit).any(axis=2), case.sizes[:, None], np.inf).min(axis=0)[nodes]
    assert result.why_unproved
    assert not result.radius.any()
    assert np.isfinite(fewest).any()
    np.testing.assert_array_equal(result.attack, fewest)
    np.testing.assert_array_equal((case.after_attacks(result) < limit[nodes]).any(axis=1), fewest < np.inf)


@pytest.mark.parametrize("conv", [pyg.SAGEConv, pyg.GATv2Conv])
def test_an_output_for_an_edge_keeps_that_edge_while_others_go(conv):
    torch.manual_seed(0)
    net = between_linears(
        lambda net, h, edges: (h := net.conv(h, edges))[edges[0]] - 2 * h[edges[1]], conv=conv(HIDDEN, HIDDEN)
    )
    case, rows = Case(net, "edges", 0, directed=False, budget=1, regression=True), [3, 12, 20]
    with torch.no_grad():
        values = np.full((len(case.sets), len(case.edges), CLASSES), np.inf)
        for own, made in zip(values, case.sets, strict=True):
            own[case.present(made)] = net(*case.arguments([made]))
    least, problem = values.min(axis=0)[: len(case.graph.edges)], case.imported()
    assert (case.radius(problem, below=least - 1e-4, nodes=rows).attack == np.inf).all()
    result = case.radius(
        problem, below=np.where(least < values[0, : len(least)] - 1e-3, least + 1e-4, -np.inf), nodes=rows
    )
    assert result.attack.tolist() == [1, 1, 1]
    assert all(tuple(result.changes(row)[0]) != case.keys[row] for row in rows)


def test_a_misread_model_gets_no_proof_even_if_it_agrees_on_the_given_graph(monkeypatch):
    case = Case(two(pyg.GraphConv), "edges", 0, directed=False, budget=1)
    problem, of = case.imported(), Hop.of
    listed = np.arange(len(case.edges)) < len(case.graph.edges)
    monkeypatch.setattr(Hop, "of", lambda messages, *rest: of(messages * listed[:, None], *rest))
    assert "does not follow" in case.radius(problem, nodes=[0]).why_unproved


def test_a_bound_model_and_candidates_without_features_are_refused():
    cached = Case(two(lambda i, o: pyg.GCNConv(i, o, cached=True)), "edges", 0, directed=False, budget=1)
    with pytest.raises(uamp.UampError, match=r"follows its graph.*cached=True"):
        cached.radius(cached.imported())
    with_features = Case(ZOO["GINEConv"][0](), "edges attributes", 0, directed=False, budget=1)
    with pytest.raises(uamp.UampError, match="features of the edges"):
        edge_radius(*with_features.imported(), candidates=[[0, NODES - 1]])
