from collections import Counter
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import uamp
from small_graphs import converted, renumbered
from uamp.expressiveness.ranks import multiset_ranks, pairs_within, sequence_ranks

HEXAGON, TRIANGLES = converted([nx.cycle_graph(6), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))])


def numbered(things):
    return pd.factorize(np.fromiter(things, object))[0].tolist()


def mirrored(mirror, name):
    return uamp.read_graph6(next(mirror.rglob(f"{name}.g6")))


def slow_wl(graphs, k):
    """The lecture's algorithm, on dictionaries."""
    colours = {}
    for g, graph in enumerate(graphs):
        listed = list(zip(map(tuple, graph.edges.tolist()), graph.weights, strict=True))
        for nodes in product(range(graph.num_nodes), repeat=k):
            colours[g, nodes] = tuple(
                (u == v, *sorted(w for edge, w in listed if edge == (u, v))) for u, v in product(nodes, nodes)
            )
    count = 0
    while count < (count := len(set(colours.values()))):
        old = dict(zip(colours, numbered(colours.values()), strict=True))
        for g, nodes in old:
            others = range(graphs[g].num_nodes)
            lines = (sorted(old[g, (*nodes[:i], w, *nodes[i + 1 :])] for w in others) for i in range(k))
            colours[g, nodes] = (old[g, nodes], *map(tuple, lines))
    return numbered(
        frozenset(Counter(colour for (own, _), colour in colours.items() if own == g).items())
        for g in range(len(graphs))
    )


@pytest.mark.parametrize("scale", [1, 2**16 - 2, 2**31 - 1])
def test_ranks_are_equal_exactly_where_the_sequences_or_multisets_are(scale):
    rng = np.random.default_rng(0)
    rows = [tuple(scale * rng.integers(2, size=rng.integers(10))) for _ in range(600)]
    values, lengths = np.concatenate(rows).astype(int), np.array([len(row) for row in rows])
    assert numbered(sequence_ranks(values, lengths)) == numbered(rows)
    multisets = multiset_ranks(values, np.repeat(np.arange(600), lengths), 600)
    assert numbered(multisets) == numbered(tuple(sorted(row)) for row in rows)


@pytest.mark.parametrize("kinds", [1, 2])
def test_1wl_agrees_with_networkx(kinds):
    rng = np.random.default_rng(kinds)
    graphs = [nx.gnm_random_graph(rng.integers(4, 8), rng.integers(7), seed=seed) for seed in range(300)]
    graphs += [nx.random_regular_graph(3, 10, seed=seed) for seed in range(5)]
    labels = [rng.choice(["a", "b"][:kinds], len(graph)) for graph in graphs]
    for graph, own in zip(graphs, labels, strict=True):
        nx.set_node_attributes(graph, dict(zip(graph, own.tolist(), strict=True)), "kind")
    hashes = [nx.weisfeiler_lehman_graph_hash(graph, node_attr="kind", iterations=10) for graph in graphs]
    assert uamp.wl_classes(converted(graphs), node_labels=labels).tolist() == numbered(hashes)
    assert len(set(hashes)) < 300


@pytest.mark.parametrize("k", [2, 3])
def test_kwl_follows_the_lectures_algorithm_also_with_directions_weights_and_loops(k):
    rng = np.random.default_rng(k)
    # Each node has one edge in and one out, so that 1-WL leaves many together.
    edges = [np.column_stack([np.arange(5), rng.permutation(5)]) for _ in range(16)]
    graphs = [uamp.Graph.from_edges(own, 5, 1 + (rng.random(5) < 0.1)) for own in edges]
    graphs += [
        HEXAGON,
        TRIANGLES,
        uamp.Graph.from_edges([[0, 1], [0, 1]], 2),
        uamp.Graph.from_edges([[0, 1]], 2, [2]),
    ]
    expected = slow_wl(graphs, k)
    assert uamp.wl_classes(graphs, k).tolist() == expected
    assert (uamp.wl_classes(graphs).tolist() == expected) == (k == 2)


@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_renumbering_the_nodes_changes_nothing(k):
    rng = np.random.default_rng(k)
    graphs = converted(
        nx.random_regular_graph(degree, 8, seed=seed) for degree in (2, 3) for seed in range(6)
    )
    classes = uamp.wl_classes(graphs, k).tolist()
    assert uamp.wl_classes([renumbered(graph, rng) for graph in graphs * 2], k).tolist() == classes * 2


def test_labels_count_for_every_k_and_may_be_rows():
    labels = [np.eye(2)[list(own)] for own in ((0, 0, 0, 1, 1, 1), (1, 0, 0, 0, 1, 1), (0, 1, 0, 1, 0, 1))]
    labels[:2] = list(labels[0]), sparse.csr_array(labels[1])
    for k in (1, 3):
        assert uamp.wl_classes([HEXAGON] * 3, k, node_labels=labels).tolist() == [0, 0, 1]


def test_the_counts_on_graph8c(mirror):
    graphs = mirrored(mirror, "graph8c")
    assert [pairs_within(uamp.wl_classes(graphs, k)) for k in (1, 2, 3)] == [312, 312, 0]
    assert [pairs_within(uamp.wl_classes(graphs, rounds=n)) for n in (1, 2, 3, 4)] == [293364, 3752, 478, 320]


@pytest.mark.parametrize(
    ("name", "pairs"), {"sr16622": 1, "sr251256": 105, "sr261034": 45, "sr281264": 6, "sr291467": 820}.items()
)
def test_3wl_leaves_every_pair_of_a_strongly_regular_family(mirror, name, pairs):
    assert pairs_within(uamp.wl_classes(mirrored(mirror, name), 3)) == pairs


def test_4wl_separates_the_rooks_graph_from_shrikhandes(mirror):
    assert uamp.wl_classes(mirrored(mirror, "sr16622"), 4).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("graphs", "options", "message"),
    [
        ([HEXAGON], {"k": 10**9}, "limited to 8"),
        ([HEXAGON], {"k": 0}, "at least 1"),
        ([uamp.Graph.from_edges([], 1000)], {"k": 3}, "needs 1,000,000,000 tuples"),
        ([HEXAGON] * 20, {"k": 8}, "the 20 graphs of 6 nodes that 1-WL leaves together"),
        ([HEXAGON], {"k": 2, "rounds": 1}, "1-WL only"),
        ([HEXAGON], {"node_labels": [[1, 2]]}, "each of 6 nodes"),
        (HEXAGON, {}, "list of at least one"),
        ([], {}, "list of at least one"),
        ([nx.path_graph(2)], {}, "from_networkx"),
    ],
)
def test_bad_input_is_refused(graphs, options, message):
    with pytest.raises(ValueError, match=message):
        uamp.wl_classes(graphs, **options)
