from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import uamp
from oracle import ACTIVATIONS, NOISES, assert_close, random_case
from uamp.generalization.inductive.gap import Evidence
from uamp.generalization.inductive.losses import draw_losses, largest_w1, loss_lipschitz, output_lipschitz
from uamp.generalization.inductive.task import InductiveTask
from uamp.graphs.dataset import Dataset
from uamp.paper.metrics.pair_distances import correlations, distinct_pairs, largest_ratio, pair_distances
from uamp.paper.metrics.published_bound import (
    covering_curve,
    redrawn_distances,
    variant_rows,
    with_standard_errors,
)

PAPER = Path(__file__).parents[3] / "workflow/resources/paper/bounds.csv"
LABELS, TRAINING = np.arange(14) % 3, np.arange(14) < 8
NO_NOISE = uamp.IndependentNoise(0)


def sgc_problem(seed=0, noise="independent", activation=None):
    case = random_case(seed, noise=noise, degree=3)
    rng = np.random.default_rng(seed)
    weight = rng.normal(size=(case.features.shape[1], 3))
    model = uamp.SGC.from_weights(weight, rng.normal(size=3), hops=2, activation=activation)
    return case, model, Dataset(case.arguments[1], case.features, LABELS)


def cross_entropy(logits):
    return special.logsumexp(logits, axis=1) - logits[np.arange(14), LABELS]


def noiseless_losses(model, data):
    """Of the training nodes on the edges between them, and of all nodes on the whole graph."""
    kept = (data.graph.edges < 8).all(axis=1)
    subgraph = uamp.Graph.from_edges(data.graph.edges[kept], 14, data.graph.weights[kept])
    return cross_entropy(model(subgraph, data.features))[:8], cross_entropy(model(data.graph, data.features))


def test_the_papers_own_terms_give_its_20_right_sides_to_half_a_percent():
    paper = pd.read_csv(PAPER)
    bounds = [
        uamp.Theorem6(
            lipschitz=row.C, diameter=row.M, cells=row.K, colours=row.chi, sample_size=row.chi
        ).bound
        for row in paper.itertuples()
    ]
    assert len(bounds) == 20
    assert bounds == pytest.approx(paper["rhs"].tolist(), rel=0.005)


def test_the_bound_in_logarithms_takes_a_k_that_fits_no_float():
    theorem = uamp.Theorem6(lipschitz=0, diameter=3, cells=1, colours=1, sample_size=8)
    assert theorem.log_bound_with(2e6) - 1e6 == pytest.approx(np.log(3 * np.sqrt(2 * np.log(2) / 8)))


def test_the_formula_bounds_w1_but_not_w2():
    """Two equally likely losses, 0 and 1: W1 is the share's deviation, and W2 its root."""
    bound = uamp.Theorem6(lipschitz=1, diameter=1, cells=2, colours=1, sample_size=10**6, eps=0).bound
    w1 = np.abs(np.random.default_rng(0).binomial(10**6, 0.5, 2000) / 10**6 - 0.5)
    assert np.mean(w1 > bound) <= 0.05
    assert np.mean(np.sqrt(w1) > bound) > 0.95


@pytest.mark.parametrize("activation", [None, *ACTIVATIONS])
@pytest.mark.parametrize("noise", NOISES)
def test_proposition_4_losses_of_one_class_differ_by_at_most_c_times_fcd(activation, noise):
    case, model, data = sgc_problem(1, noise, activation)
    losses = draw_losses(model, data, case.noise_field, 4000, np.random.default_rng(0))
    w1 = np.abs(losses[:, None] - losses).mean(axis=-1)
    same = LABELS[:, None] == LABELS
    assert (w1 <= loss_lipschitz(model) * uamp.fcd(*case.arguments[1:]))[same].all()


def test_the_loss_constant_is_reached_where_the_model_is_confidently_wrong():
    weight = np.array([[3.0, 0, 1], [0, 4, 1]])
    model, graph = uamp.SGC.from_weights(weight, hops=1), uamp.Graph.from_edges([], 2)
    data = Dataset(graph, np.outer([20, 21], [-0.6, 0.8]), np.zeros(2, int))
    near, far = draw_losses(
        model, data, NO_NOISE.on(graph, np.arange(2), data.features), 1, np.random.default_rng(0)
    )[:, 0]
    assert far - near == pytest.approx(5) == loss_lipschitz(model)


@pytest.mark.parametrize("seed", range(5))
def test_the_largest_w1_is_that_of_a_search_through_all_pairs(seed):
    rng = np.random.default_rng(seed)
    first, second = (
        np.sort(rng.normal(rng.random((n, 1)), rng.uniform(0, 4, (n, 1)), (n, 30))) for n in (9, 12)
    )
    expected = max(stats.wasserstein_distance(a, b) for a in first for b in second)
    assert largest_w1(first, second) == pytest.approx(expected)


def test_without_noise_the_gap_follows_from_the_plain_losses():
    _, model, data = sgc_problem()
    fitted, whole = noiseless_losses(model, data)
    gap = uamp.generalization_gap(
        model, data.graph, data.features, NO_NOISE, LABELS, training=range(8), eps=50
    )
    assert gap.distance == pytest.approx(stats.wasserstein_distance(fitted, whole[8:]))
    assert gap.risk_gap == pytest.approx(abs(fitted.mean() - whole[8:].mean()))
    assert gap.theorem6.diameter == pytest.approx(np.ptp([*fitted, *whole]))
    assert (gap.theorem6.cells, gap.theorem6.sample_size) == (3, 8)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("seed", range(3))
def test_corollary_1_and_the_trivial_bound_enclose_the_distance(noise, seed):
    case, model, _ = sgc_problem(seed, noise)
    gap = uamp.generalization_gap(model, *case.arguments[1:], LABELS, training=TRAINING)
    assert 0 < gap.risk_gap <= gap.distance + 1e-12 <= gap.theorem6.diameter <= gap.theorem6.bound


def test_training_nodes_keep_the_noise_of_the_whole_graph():
    """The leaves of a star have no edges between them, but the hub couples their noise."""
    star = uamp.Graph.from_edges([[0, leaf][::way] for leaf in range(1, 6) for way in (1, -1)], 6)
    model, noise = uamp.SGC.from_weights([[1, -1]], hops=1), uamp.GraphCoupledNoise([[1]], coupling=2)
    gap = uamp.generalization_gap(model, star, np.ones((6, 1)), noise, [0] * 6, training=range(1, 6))
    assert gap.theorem6.colours == 5


def test_the_published_variant_takes_the_worst_pair_and_the_papers_k():
    _, model, data = sgc_problem()
    fitted, whole = noiseless_losses(model, data)
    evidence = Evidence.gather(
        model, InductiveTask.of(data, TRAINING), NO_NOISE, smallest_eps=0.1, draws=2, seed=0
    )
    distances = pair_distances(model, [data], NO_NOISE, pairs=1000, draws=2, seed=0)
    gap = evidence.gap(0.5, 0.05)
    published, corrected = variant_rows(model, evidence, distances, eps=0.5, delta=0.05)
    assert published["lhs"] == pytest.approx(np.abs(fitted[:, None] - whole[8:]).max())
    assert published["M"] == pytest.approx(np.ptp(whole))
    assert (published["K"], published["chi"], published["pairs"]) == (12, 8, 91)
    assert (published["eps"], corrected["eps"]) == (0.99, 0.5)
    assert corrected["largest_ratio"] <= corrected["C_L"]
    fine, coarse = covering_curve(model, evidence, gap.theorem6, [0.1, 0.5])
    assert fine["K"] > coarse["K"] == corrected["K"]
    assert fine["log_rhs_theorem5"] == pytest.approx(fine["log_K_theorem5"] / 2, rel=1e-3)


def test_the_published_variant_takes_the_ranked_c_and_the_second_draws_chi_and_gives_their_spread():
    _, model, data = sgc_problem()
    task = InductiveTask.of(data, TRAINING)
    evidence = Evidence.gather(model, task, NO_NOISE, smallest_eps=0.5, draws=2, seed=0)
    distances = pair_distances(model, [data], NO_NOISE, pairs=20, draws=2, seed=0)
    distances["steepest"] = np.array([70.0, 80, 90])
    first, *others = (
        variant_rows(model, evidence, each, eps=0.5, delta=0.05, chi=6)
        for each in (distances, *redrawn_distances(distances, np.random.default_rng(0)))
    )
    published, corrected = with_standard_errors(first, others)
    assert [published[name] for name in ("C", "chi", "K", "C_se", "M_se")] == pytest.approx([70, 6, 9, 10, 0])
    assert published["rhs_se"] == pytest.approx(2 * 0.99 * 10)
    assert (corrected["sample_size"], corrected["C_se"]) == (8, pytest.approx(0))


def test_an_edgeless_task_fits_on_the_features_alone_and_tests_on_the_whole_graph():
    _, _, data = sgc_problem()
    task = InductiveTask.of(data, TRAINING, edgeless=True)
    assert np.array_equal(task.fitted.data.graph.normalised_adjacency().toarray(), np.eye(14))
    assert task.tests[0].data is data


def test_noiseless_pair_distances_are_those_of_the_dense_operator():
    case, model, data = sgc_problem()
    distances = pair_distances(model, [data, data], NO_NOISE, pairs=20, draws=2, seed=0)
    first, second = distances["pairs"].T
    points = {"published": case.convolved(1)[0], "corrected": case.convolved(2)[0]}
    for name, x in (points | {"output": model(data.graph, data.features)}).items():
        assert_close(distances[name], np.linalg.norm(x[first] - x[second], axis=1))
    assert np.bincount(distances["graph"]).tolist() == [10, 10]


def test_a_rotation_keeps_every_noisy_distance_so_the_correlations_are_one():
    case, _, data = sgc_problem()
    model = uamp.SGC.from_weights(3 * stats.ortho_group.rvs(data.features.shape[1], random_state=0), hops=2)
    distances = pair_distances(model, [data], case.noise, pairs=30, draws=20, seed=0)
    arguments = distances["corrected"], distances["output"]
    assert correlations(*arguments) == pytest.approx({"spearman": 1, "pearson": 1})
    assert largest_ratio(*arguments) == pytest.approx(3) == output_lipschitz(model)


def test_spearman_sees_order_and_pearson_sees_lines():
    x = np.array([1.0, 2, 3, 4])
    assert correlations(x, x**4) == pytest.approx({"spearman": 1, "pearson": np.corrcoef(x, x**4)[0, 1]})


def test_asking_for_too_many_pairs_gives_each_once():
    pairs = distinct_pairs(7, 100, np.random.default_rng(0))
    assert sorted(pairs.tolist()) == np.column_stack(np.triu_indices(7, 1)).tolist()


def test_an_inductive_model_is_tested_on_unseen_graphs_or_else_on_unseen_nodes():
    _, model, data = sgc_problem()
    predicted = model(data.graph, data.features).argmax(axis=1)
    right, wrong = (Dataset(data.graph, data.features, labels) for labels in (predicted, predicted + 1))
    accuracies = InductiveTask.of(wrong, TRAINING, [right, right, right, wrong]).accuracies(model)
    assert accuracies == {"train_accuracy": 0, "test_accuracy": 0.75}
    task = InductiveTask.of(right, TRAINING)
    assert task.accuracies(model)["test_accuracy"] == 1
    assert task.fitted.data.graph.edges.max() < 8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": LABELS + 1}, r"classes from 0 to 2, but entry \[2\] is 3"),
        ({"labels": LABELS[:8]}, r"shape \(14,\)"),
        ({"training": np.ones(14, bool)}, "leaves none to test on"),
        ({"delta": 1}, "delta"),
        ({"eps": -1}, "eps"),
        ({"model": random_case(0).arguments[0]}, "needs a uamp.SGC"),
    ],
)
def test_bad_arguments_are_refused_by_name(change, message):
    _, model, data = sgc_problem()
    arguments = {"model": model, "labels": LABELS, "training": TRAINING} | change
    with pytest.raises(ValueError, match=message):
        uamp.generalization_gap(graph=data.graph, features=data.features, noise=NO_NOISE, **arguments)
