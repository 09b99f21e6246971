from dataclasses import replace
from math import e, log, prod, sqrt

import networkx as nx
import numpy as np
import pytest

import uamp
from small_graphs import converted, random_problem
from uamp.paper.lecture.weight_attack import largest_moves, random_changes, try_perturbations

_, FEATURES, DATA = random_problem(np.random.default_rng(0), count=20)
B, D, M = max(np.linalg.norm(x, axis=1).max() for x in FEATURES), DATA.max_degree + 1, len(DATA)
POINTS = uamp.GraphDataset.from_graphs(converted([nx.empty_graph(1)] * 2), [[[2.0]], [[1.0]]], [0, 1])


def scaled(kind, layers, factor=4):
    model = kind.initial(3, 2, hidden=6, layers=layers)
    return replace(model, weights={name: factor * weight for name, weight in model.weights.items()})


def norms(model):
    return ([np.linalg.norm(w, order) for w in model.matrices] for order in (2, "fro"))


def test_the_margin_loss_counts_ties_and_small_leads():
    logits, labels = [[3, 0, 1], [1, 1, 0], [0, 1, 0.5], [0, 2, 1]], [0, 0, 2, 1]
    assert [uamp.margin_loss(logits, labels, margin=m) for m in (0, 0.5, 1, 2)] == [0.5, 0.5, 0.75, 1]


def test_the_generic_bounds_are_the_lectures():
    assert uamp.pac_bayes_gap(7, 101, delta=0.1) == pytest.approx(sqrt((7 + log(2020)) / 200))
    assert uamp.pac_bayes_gap(7, 101, delta=0.1, derandomised=True) == pytest.approx(
        sqrt((14 + log(8080)) / 200)
    )
    assert uamp.pac_bayes_gap(0, 101, delta=0.1) == pytest.approx(sqrt(log(2020) / 200))


def gap_from_the_proof(beta, first, ratio, change_per_t, weight_norm, matrices, margin, sample_size):
    """Lemma 2.2 for the first prior of the grid that is at least `beta`, step by step."""
    j = 1
    while first * ratio**j < beta:
        j += 1
    # The bound takes the worst place of beta below its grid point, where ratio^power is nearly e.
    t = margin / 4 / (e * change_per_t)
    sigma = t / sqrt(2 * 6 * log(4 * matrices * 6))
    kl = weight_norm**2 / (2 * sigma**2)
    return sqrt((2 * kl + log(8 * sample_size * j * (j + 1) / 0.05)) / (2 * (sample_size - 1)))


@pytest.mark.parametrize(("layers", "as_mlp"), [(2, False), (5, False), (5, True)])
def test_theorem_3_2_is_what_its_proof_gives(layers, as_mlp):
    model = scaled(uamp.GraphGCN, layers)
    spectral, frobenius = norms(model)
    beta, reach = prod(spectral) ** (1 / layers), B * (1 if as_mlp else D) ** ((layers - 1) / 2)
    balanced = beta * sqrt(sum((f / s) ** 2 for f, s in zip(frobenius, spectral, strict=True)))
    first, change = (0.5 / (2 * reach)) ** (1 / layers), e * reach * layers * beta ** (layers - 1)
    expected = gap_from_the_proof(beta, first, 1 + 1 / layers, change, balanced, layers, 0.5, M)
    result = uamp.margin_bound(model, DATA, margin=0.5, as_mlp=as_mlp)
    assert result.bound - uamp.margin_loss(model(DATA), DATA.labels, margin=0.5) == pytest.approx(
        expected, rel=1e-12
    )
    assert result.vacuous


@pytest.mark.parametrize(("layers", "factor"), [(2, 4), (5, 4), (3, 0.1)])
def test_theorem_3_4_and_the_orders_are_what_the_proof_and_the_table_give(layers, factor):
    model = scaled(uamp.MPGNN, layers, factor)
    (w1, c, wl), frobenius = norms(model)
    lam, xi, size = w1 * wl, ((D * c) ** (layers - 1) - 1) / (D * c - 1), np.linalg.norm(frobenius)
    beta = max(1 / min(w1, c, wl), (lam * xi) ** (1 / layers))
    first, change = (1 / (2 * B)) ** (1 / layers), e * B * layers * beta ** (layers + 1)
    expected = gap_from_the_proof(beta, first, 1 + 1 / (layers + 1), change, size, 3, 1, M)
    assert uamp.margin_bound(model, DATA).log_gap == pytest.approx(log(expected), rel=1e-12)
    orders = {
        "vc": 6**4,
        "rademacher": D * 6 * sqrt(log(6)) * lam * c * xi * sqrt(max(1, log(c * lam * xi**2))),
        "pac_bayes": sqrt(6 * log(6)) * (lam * xi) ** (1 + 1 / layers) * size,
    }
    assert uamp.log_orders(model, DATA) == pytest.approx({name: log(value) for name, value in orders.items()})
    orders["rademacher"] *= D ** (layers - 2) * sqrt(log(D ** (2 * layers - 3)))
    orders["pac_bayes"] *= D ** (layers - 1)
    literal = uamp.log_orders(model, DATA, literal=True)
    assert literal == pytest.approx({name: log(value) for name, value in orders.items()})


def test_a_bound_past_the_floats_keeps_its_logarithm_and_dc_may_be_1():
    model = uamp.MPGNN.from_weights([[[1.0]], [[1e6]], [[1.0, -1]]], layers=100)
    result = uamp.margin_bound(model, POINTS)
    assert result.bound == np.inf
    assert result.log_gap == pytest.approx(1.01 * 98 * log(1e6), rel=0.03)
    level = uamp.MPGNN.from_weights([[[1.0]], [[1.0]], [[1.0]]], layers=4)
    assert uamp.perturbation_bound(level, POINTS, [[[0.1]]] * 3) == pytest.approx(e * 2 * 4 * 0.1 * 3)


def test_the_bound_says_something_for_a_small_model_on_a_large_sample():
    signs = np.tile([0, 1], 100_000)
    data = uamp.GraphDataset.from_graphs(
        converted([nx.empty_graph(1)]) * len(signs), np.eye(2)[signs, None], signs
    )
    model = uamp.GraphGCN.from_weights([np.eye(2), [[1, -1], [-1, 1]]])
    with pytest.raises(ValueError, match="give `max_degree=` and `feature_norm=`"):
        uamp.margin_bound(model, data, margin=1.9)
    result = uamp.margin_bound(model, data, margin=1.9, max_degree=0, feature_norm=1)
    assert result.margin_loss == 0
    assert not result.vacuous


def test_lemma_3_1_on_a_chain_of_numbers():
    model, changes = (
        uamp.GraphGCN.from_weights([[[2.0]], [[3.0]], [[0.5]]]),
        np.array([[[0.2]], [[0.9]], [[0.1]]]),
    )
    assert largest_moves(model, POINTS, [changes])[0] == pytest.approx(2 * (2.2 * 3.9 * 0.6 - 3))
    assert uamp.perturbation_bound(model, POINTS, changes) == pytest.approx(e * 2 * 3 * (0.1 + 0.3 + 0.2))


@pytest.mark.parametrize("kind", [uamp.GraphGCN, uamp.MPGNN])
def test_no_random_perturbation_passes_its_bound(kind):
    rng = np.random.default_rng(0)
    for _ in range(40):
        layers, data = int(rng.integers(2, 6)), random_problem(rng)[2]
        model = scaled(kind, layers, 10 ** rng.uniform(-1, 1))
        changes = random_changes(model, rng.random() / layers, rng)
        assert 0 < largest_moves(model, data, [changes])[0] < uamp.perturbation_bound(model, data, changes)


@pytest.mark.parametrize("kind", [uamp.GraphGCN, uamp.MPGNN])
def test_the_adversary_beats_chance_and_stays_below_the_bound(kind):
    moves = try_perturbations(scaled(kind, 3), DATA, seed=0)
    assert moves["random_move"] < moves["adversarial_move"] < moves["perturbation_bound"]


def test_the_adversary_finds_the_known_worst_case():
    # With the features on the leading singular vectors, growing every matrix is the worst change.
    model = uamp.GraphGCN.from_weights([[[1.0, 0]], np.eye(2), np.eye(2)])
    moves = try_perturbations(model, POINTS, seed=0)
    assert moves["adversarial_move"] == pytest.approx(2 * ((4 / 3) ** 3 - 1), rel=1e-3)
    assert moves["perturbation_bound"] == pytest.approx(2 * e)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: uamp.perturbation_bound(model, DATA, model.matrices), "the lemma allows 1/3"),
        (lambda model: uamp.perturbation_bound(model, DATA, model.matrices[1:]), "shapes of the model's"),
        (lambda model: uamp.perturbation_bound(model, DATA, 0.1), "list of matrices"),
        (lambda model: uamp.margin_bound(model, DATA, max_degree=1), "max_degree must be"),
        (lambda model: uamp.margin_bound(model, DATA, feature_norm=0.1), "feature_norm is 0.1"),
        (lambda model: uamp.margin_bound(model, DATA, margin=0), "must be positive"),
        (lambda model: uamp.margin_bound(model, DATA, as_mlp=True), "for a GraphGCN"),
        (lambda model: uamp.margin_bound(scaled(uamp.MPGNN, 3, 0), DATA), "one is zero"),
        (lambda model: uamp.margin_bound(uamp.GIN.initial(3, 2), DATA), "not a GIN"),
    ],
)
def test_what_the_theorems_do_not_cover_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(scaled(uamp.MPGNN, 3))
