from dataclasses import replace
from fractions import Fraction
from itertools import combinations_with_replacement, product

import jax
import networkx as nx
import numpy as np
import pytest

import uamp
from small_graphs import converted, random_problem, renumbered
from uamp.expressiveness.ranks import pairs_within
from uamp.expressiveness.separation import separation_rows
from uamp.models.graph_level.classifier import _Evaluation
from uamp.models.graph_level.fitting import stratified_folds
from uamp.models.graph_level.padded import Padding, Training

GRAPHS, FEATURES, DATA = random_problem(np.random.default_rng(0), count=8)
ATLAS = converted(graph for graph in nx.graph_atlas_g() if len(graph) == 6)
GINS = [
    uamp.GIN.initial(3, 2, hidden=5, layers=2, dropout=0, **options)
    for options in (
        {"eps": 0.3},
        {"aggregation": "mean", "readout": "mean"},
        {"aggregation": "max", "learn_eps": True},
    )
]
GCN, MPGNN = (kind.initial(3, 2, hidden=5, layers=4) for kind in (uamp.GraphGCN, uamp.MPGNN))


def test_the_gcn_and_the_mpgnn_follow_the_lectures_formulas():
    for graph, x, by_gcn, by_mpgnn in zip(GRAPHS, FEATURES, GCN(DATA), MPGNN(DATA), strict=True):
        looped = nx.to_numpy_array(graph) + np.eye(len(graph))
        laplacian, h = looped / np.sqrt(np.outer(looped.sum(0), looped.sum(0))), x
        for weight in GCN.matrices[:3]:
            h = np.maximum(laplacian @ h @ weight, 0)
        np.testing.assert_allclose(by_gcn, h.mean(axis=0) @ GCN.matrices[3])
        (w1, w2, wl), h = MPGNN.matrices, np.zeros((len(graph), 5))
        sources, targets = np.eye(len(graph))[np.array(graph.to_directed().edges, int).reshape(-1, 2).T].mT
        for _ in range(3):
            h = np.maximum(x @ w1 + np.tanh(targets @ np.tanh(sources.T @ h)) @ w2, 0)
        np.testing.assert_allclose(by_mpgnn, h.mean(axis=0) @ wl)


def test_gin_gives_pytorch_geometrics_logits():
    torch, layers = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.nn")
    rng = np.random.default_rng(1)
    for initial in GINS:
        weights = {name: rng.normal(size=array.shape) for name, array in initial.weights.items()}
        statistics = {name: rng.random((2, 5)) for name in initial.statistics}
        model = replace(initial, weights=weights, statistics=statistics)
        w = {name: torch.tensor(array) for name, array in (weights | statistics).items()}
        for graph, x, ours in zip(converted(GRAPHS), FEATURES, model(DATA), strict=True):
            states = [torch.tensor(x)]
            for layer in (1, 2):
                eps = weights["eps"][layer - 1] if "eps" in weights else model.eps
                h = layers.GINConv(torch.nn.Identity(), eps, aggr=model.aggregation)(
                    states[-1], torch.tensor(graph.edges.T)
                )
                for name in (f"layer.{layer}.first", f"layer.{layer}.second"):
                    h = h @ w[f"{name}.weight"] + w[f"{name}.bias"]
                    h = torch.nn.functional.batch_norm(
                        h, *w[name], w[f"{name}.scale"], w[f"{name}.shift"]
                    ).relu()
                states.append(h)
            pooled = [getattr(h, model.readout)(0) for h in states]
            expected = sum(
                h @ w[f"readout.{i}.weight"] + w[f"readout.{i}.bias"] for i, h in enumerate(pooled)
            )
            np.testing.assert_allclose(ours, expected, rtol=1e-5)


@pytest.mark.parametrize("model", [*GINS, GCN, MPGNN])
def test_a_padded_batch_gives_the_logits_and_gradient_of_its_graphs(model):
    padded = Padding.of(model.prepared(DATA), 11)(model.prepared(DATA))
    assert len(padded.owners) > DATA.sizes.sum()

    def total(model):
        batch = Training(padded, jax.random.key(0))
        logits = model.logits(batch)[:8]
        return logits.sum(), (logits, batch.seen)

    gradient, (logits, seen) = jax.jit(jax.grad(total, has_aux=True))(model)
    np.testing.assert_allclose(logits, replace(model, statistics=seen)(DATA), atol=1e-4)
    if model in (GCN, MPGNN):
        step = 1e-6 * np.asarray(gradient.weights["0"], float)
        moved = replace(model, weights=model.weights | {"0": model.weights["0"] + step})
        assert (moved(DATA) - model(DATA)).sum() == pytest.approx(1e6 * (step**2).sum(), rel=1e-3)
    elif model.aggregation == "sum":
        first = 1.3 * DATA.features + DATA.adjacency @ DATA.features
        inputs = first @ model.weights["layer.1.first.weight"] + model.weights["layer.1.first.bias"]
        np.testing.assert_allclose(seen["layer.1.first"], [inputs.mean(0), inputs.var(0)], atol=1e-5)


def test_lemma_2_no_model_beats_1wl_and_theorem_3_gin_reaches_it():
    rng = np.random.default_rng(0)
    graphs = ATLAS + [renumbered(graph, rng) for graph in ATLAS]
    rows = list(separation_rows(graphs, ks=[1], rounds=[4], width=32, draws=1, seed=0))
    assert {row["beyond_1wl"] for row in rows} == {0}
    left = {row["method"]: row["not_separated"] for row in rows if row["inputs"] == "constant"}
    assert (
        left["gin-0"]
        == left["gin-eps"]
        == left["gin-tanh"]
        == pairs_within(uamp.wl_classes(graphs))
        > len(ATLAS)
    )
    assert min(left["mean"], left["max"]) > 20 * left["gin-0"]


def test_rounding_alone_would_seem_to_beat_1wl():
    graphs = [renumbered(ATLAS[100], np.random.default_rng(seed)) for seed in range(20)]
    data = uamp.GraphDataset.from_graphs(graphs)
    model = uamp.GIN.initial(data.width, 8)
    assert uamp.model_classes(model, data, tolerance=0).any()
    assert not uamp.model_classes(model, data).any()


def star_outputs(stars, **options):
    """`(1 + eps) f(centre) + aggregate(f(leaves))` by GIN's own layer, with Lemma 5's f(x) = 4^-x."""
    graphs = converted(nx.star_graph(len(leaves)) for _, leaves in stars)
    features = [4.0 ** -np.array([centre, *leaves])[:, None] for centre, leaves in stars]
    data = uamp.GraphDataset.from_graphs(graphs, features)
    model = uamp.GIN.initial(1, 1, hidden=1, layers=1, **options)
    model.weights.update(
        {name: array * 0 + name.endswith(("weight", "scale")) for name, array in model.weights.items()}
    )
    states = model._updated(data.features, 1, _Evaluation(data, model.statistics))
    return set(states[data.sizes.cumsum() - data.sizes, 0].round(12))


MULTISETS = [leaves for size in range(4) for leaves in combinations_with_replacement(range(4), size)]


def test_lemma_5_sums_tell_all_bounded_multisets_apart_and_means_and_maxima_do_not():
    exact = {sum(Fraction(1, 4**x) for x in leaves) for leaves in MULTISETS}
    stars = [(0, leaves) for leaves in MULTISETS]
    assert len(star_outputs(stars)) == len(exact) == len(MULTISETS) == 35
    assert len(star_outputs(stars, aggregation="max")) == 5
    assert len(star_outputs(stars, aggregation="mean")) < 35


def test_corollary_6_an_irrational_eps_also_tells_the_centre_from_its_neighbours():
    stars = list(product(range(4), MULTISETS))
    assert len(star_outputs(stars, eps=2**0.5)) == len(stars)
    assert len(star_outputs(stars, eps=0)) < len(stars) / 2


def cycles_and_paths(count):
    graphs = [(nx.cycle_graph, nx.path_graph)[index % 2](6) for index in range(count)]
    return uamp.GraphDataset.from_graphs(converted(graphs), labels=np.arange(count) % 2)


@pytest.mark.parametrize("kind", [uamp.GraphGCN, uamp.MPGNN])
def test_training_learns_and_repeats_itself(kind):
    data, initial = cycles_and_paths(16), kind.initial(3, 2, hidden=16, layers=3)
    first, second = (uamp.train_classifier(initial, data, epochs=40, batch_size=8) for _ in range(2))
    assert uamp.margin_loss(first(data), data.labels) == 0 < uamp.margin_loss(initial(data), data.labels)
    np.testing.assert_equal(first.weights, second.weights)


def test_gin_learns_its_eps_and_cross_validation_keeps_the_test_fold_out():
    data = cycles_and_paths(48)
    initial = uamp.GIN.initial(3, 2, hidden=8, layers=1, learn_eps=True)
    trained = uamp.train_classifier(initial, data, epochs=30, batch_size=12)
    assert abs(trained.weights["eps"][0]) > 1e-3
    assert (trained(data).argmax(axis=1) == data.labels).all()

    # Each graph has a feature of its own and a random class, so only a leak could beat chance.
    features = [np.tile(row, (6, 1)) for row in np.eye(48)]
    noise = uamp.GraphDataset.from_graphs(
        data.graphs(), features, np.random.default_rng(0).permutation(48) % 2
    )
    model = uamp.GraphGCN.initial(48, 2, hidden=32)
    memorised = uamp.train_classifier(model, noise, epochs=30, batch_size=12)
    assert uamp.margin_loss(memorised(noise), noise.labels, margin=0) == 0
    result = uamp.cross_validate(model, noise, folds=4, epochs=30, batch_size=12)
    assert result.test_curves.shape == (4, 30)
    assert max(result.test_curves[:, -1].mean(), result.validation_curves[:, -1].mean()) < 0.75


def test_the_two_protocols_choose_their_epochs():
    test, validation = np.array([[0.5, 0.9, 0.6], [0.8, 0.7, 0.5]]), np.array([[1, 0, 0], [0, 0, 1]])
    assert uamp.CrossValidation(test).accuracies.tolist() == [0.9, 0.7]
    assert uamp.CrossValidation(test, validation).accuracies.tolist() == [0.5, 0.5]
    labels = np.repeat([0, 1], [30, 20])
    assert np.bincount(stratified_folds(labels, 10, seed=0) + 10 * labels).tolist() == [3] * 10 + [2] * 10


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: uamp.GraphDataset.from_graphs([uamp.Graph.from_edges([[0, 1]], 2)]), "must be simple"),
        (lambda: uamp.GraphDataset.from_graphs(ATLAS[:2], labels=[1, -1]), "classes from 0"),
        (lambda: uamp.GraphDataset.from_graphs(ATLAS[:1], [np.ones(6)]), r"shape \(nodes, width\)"),
        (lambda: uamp.GIN.initial(4, 2)(DATA), "takes 4 features"),
        (lambda: GCN(ATLAS), "must come from GraphDataset"),
        (lambda: uamp.GIN.initial(3, 2, aggregation="min"), "choose from sum"),
        (lambda: uamp.GraphGCN.from_weights([np.ones((2, 3))] * 2), "multiplied in order"),
        (lambda: uamp.train_classifier(GCN, replace(DATA, labels=DATA.labels - 1)), "no labels"),
        (lambda: uamp.train_classifier(GCN, replace(DATA, labels=DATA.labels + 1)), "has 2 outputs"),
        (lambda: uamp.cross_validate(GCN, DATA), "too few for 10 folds"),
        (lambda: uamp.save_model(GCN, "unwritten"), "not a GraphGCN"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
