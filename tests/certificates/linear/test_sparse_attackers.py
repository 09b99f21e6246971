"""The norms 0 and 1, limits on the features, and noise that is not Gaussian."""

from itertools import combinations

import numpy as np
import pytest
from scipy import optimize, stats

import uamp
from branching import Branching
from oracle import random_case
from uamp.models.receptive.field import receptive_field
from uamp.noise.laws import gaussian_tail, hoeffding_tail, laplace_tail

NO_NOISE = uamp.IndependentNoise(0)
BITS = {"norm": 0, "limits": (0, 1)}


def on_bits(seed, activation="relu", convolutions=2):
    case = random_case(seed, activation, convolutions, nodes=7)
    case.features = (case.features > 0.3).astype(float)
    return case


def fewest_flips(logits, features, most):
    """By trying all sets. `most + 1` where none of them changes the label."""
    label, fewest = logits(features).argmax(axis=1), np.full(len(features), most + 1)
    for count in range(most, 0, -1):
        for entries in combinations(range(features.size), count):
            flipped = features.copy()
            flipped.flat[list(entries)] = 1 - flipped.flat[list(entries)]
            fewest[logits(flipped).argmax(axis=1) != label] = count
    return fewest


def test_l0_radii_and_attacks_bracket_the_truth_from_all_sets_of_flips():
    safe, certified, matched = [], [], []
    for seed in range(12):
        case = on_bits(seed, ["relu", "tanh", "gelu"][seed % 3], 2 + seed % 2)
        model, graph, features, _ = case.arguments
        truth = fewest_flips(lambda x, model=model, graph=graph: model(graph, x), features, most=2)
        proved = uamp.certify(model, graph, features, NO_NOISE, method=uamp.Linear(**BITS)).radius
        found = uamp.attack(model, graph, features, **BITS)
        assert (proved == np.floor(proved)).all()
        assert (np.minimum(proved, 2) < truth).all()
        assert (truth <= found.radius).all()
        assert ((proved < found.radius) | np.isinf(found.radius)).all()
        for node in np.flatnonzero(np.isfinite(found.radius)):
            attacked = features + found.perturbation(node)
            assert np.isin(attacked, (0, 1)).all()
            assert len(found.entries(node)) == found.radius[node]
            assert case.logits(attacked)[node].argmax() == found.new_label[node] != found.label[node]
        safe, certified = [*safe, *(truth > 1)], [*certified, *(proved >= 1)]
        matched += [*(found.radius == truth)[truth <= 2]]
    assert sum(certified) >= sum(safe) / 2
    assert np.mean(matched) > 0.8


def margins_and_slopes(case):
    """Of a linear model, for each node and other class."""
    logits, (weight, _) = case.logits(case.features), case.layers[0]
    for node, top in enumerate(logits.argmax(axis=1)):
        others = np.delete(np.arange(logits.shape[1]), top)
        yield [
            (
                logits[node, top] - logits[node, c],
                np.outer(case.operator[node], weight[:, top] - weight[:, c]),
            )
            for c in others
        ]


@pytest.mark.parametrize("seed", range(3))
def test_the_l1_and_l0_radii_of_a_linear_model_are_their_closed_forms(seed):
    case = on_bits(seed, convolutions=1)
    arguments, ones = case.arguments[:3], case.features == 1
    l1 = [min(margin / np.abs(slope).max() for margin, slope in each) for each in margins_and_slopes(case)]
    assert uamp.certify(*arguments, NO_NOISE, method=uamp.Linear(norm=1)).radius == pytest.approx(
        l1, rel=1e-9
    )
    assert uamp.attack(*arguments, norm=1, dtype=np.float64).radius == pytest.approx(l1, rel=1e-6)

    def survived(margin, slope):
        harmless = np.sort(np.where(ones, slope, -slope).clip(min=0), axis=None)[::-1].cumsum() < margin
        return np.inf if harmless.all() else harmless.sum()

    l0 = np.array([min(survived(*pair) for pair in each) for each in margins_and_slopes(case)])
    assert uamp.certify(*arguments, NO_NOISE, method=uamp.Linear(**BITS)).radius.tolist() == l0.tolist()
    assert uamp.attack(*arguments, **BITS).radius.tolist() == (l0 + 1).tolist()


@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_with_limits_a_linear_models_radius_lies_between_the_free_one_and_the_truth(norm):
    case = random_case(2, convolutions=1, nodes=6)
    case.features = (5 * case.features).clip(-1, 1)
    arguments, x = case.arguments[:3], case.features.ravel()

    def distance(margin, slope):
        """The least move that uses the margin up. It is the unconstrained one, stretched and clipped."""
        a, room = np.abs(slope.ravel()), np.where(slope.ravel() > 0, 1 + x, 1 - x)
        if a @ room <= margin:
            return np.inf
        if norm == 1:
            return optimize.linprog(np.ones_like(a), -a[None], [-margin], bounds=np.c_[0 * room, room]).fun
        shape = a if norm == 2 else 1.0 * (a > 0)
        scale = optimize.brentq(lambda s: a @ np.minimum(s * shape, room) - margin, 0, 1e9)
        return np.linalg.norm(np.minimum(scale * shape, room), norm)

    truth = np.array([min(distance(*pair) for pair in each) for each in margins_and_slopes(case)])
    free, limited = (
        uamp.certify(*arguments, NO_NOISE, method=uamp.Linear(norm=norm, limits=limits)).radius
        for limits in (None, (-1, 1))
    )
    found = uamp.attack(*arguments, norm=norm, limits=(-1, 1))
    assert (0.98 * free <= limited).all()
    assert (limited <= truth).all()
    assert (limited > 1.02 * free).any()
    assert found.radius == pytest.approx(truth, rel=0.05)
    assert all(
        np.abs(case.features + found.perturbation(node)).max() <= 1 + 1e-12
        for node in np.flatnonzero(np.isfinite(truth))
    )


@pytest.mark.parametrize("norm", [0, 1, 2, np.inf])
@pytest.mark.parametrize("seed", range(3))
def test_no_radius_of_a_branching_model_exceeds_the_attack_with_limits_and_a_mask(seed, norm):
    case = Branching(seed, blocks=2)
    model, graph, features, _ = case.arguments
    features, mask = features.clip(-1, 1), case.rng.random(features.shape) < 0.8
    attacker = {"norm": norm, "limits": (-1, np.linspace(1, 2, features.shape[1])), "mask": mask}
    proved = uamp.certify(model, graph, features, NO_NOISE, method=uamp.Linear(**attacker)).radius
    found = uamp.attack(model, graph, features, **attacker)
    for node in np.flatnonzero(np.isfinite(found.radius)):
        change = found.perturbation(node)
        assert proved[node] < np.linalg.norm(change.ravel(), norm) <= found.radius[node] * (1 + 1e-9)
        assert not change[~mask].any()
        assert case.logits(features + change)[node].argmax() != found.label[node]


NOISES = {
    "uniform": (uamp.UniformNoise(0.1), lambda rng, x: rng.uniform(-0.1, 0.1, x.shape)),
    "laplace": (uamp.LaplaceNoise(0.05), lambda rng, x: rng.laplace(0, 0.05 / 2**0.5, x.shape)),
    "flips": (
        uamp.FlipNoise(0.01, delete=0.03),
        lambda rng, x: (rng.random(x.shape) < 0.01 + 0.02 * x) * (1 - 2 * x),
    ),
}


@pytest.mark.parametrize("convolutions", [1, 2])
@pytest.mark.parametrize("name", NOISES)
def test_noise_that_is_drawn_and_then_attacked_at_the_radius_flips_within_delta(name, convolutions):
    (noise, draw), rng, delta, trials = NOISES[name], np.random.default_rng(0), 0.3, 40
    case = on_bits(1, convolutions=convolutions)
    case.layers[-1][1][0] += 2  # So that some labels lead by more than a flipped bit.
    model, graph, features, _ = case.arguments
    proved = uamp.certify(model, graph, features, noise, delta=delta)
    assert (proved.radius > 0).any()
    lost = np.zeros(len(features))
    for _ in range(trials):
        found = uamp.attack(model, graph, features + draw(rng, features))
        lost += (found.label != proved.label) | (found.radius < proved.radius)
    assert (lost[proved.radius > 0] <= stats.binom.ppf(0.999, trials, delta)).all()


@pytest.mark.parametrize("probability", [0.3, 0.05, 1e-4, 1e-12])
def test_the_tails_lie_beyond_the_true_quantiles_of_one_entry_and_of_many(probability):
    level, beyond = np.log(probability), np.array([0, 0.5, 3])
    for tail, laws in {
        gaussian_tail: [stats.norm],
        hoeffding_tail: [stats.norm],
        laplace_tail: [stats.norm, stats.laplace(scale=0.5**0.5)],
    }.items():
        t, rate = tail(level)
        assert all((law.logsf(t + beyond) <= level - rate * beyond + 1e-9).all() for law in laws)
    for chance in (1e-3, 0.1, 0.5, 0.9):
        field = uamp.FlipNoise(chance).on(uamp.Graph.from_edges([], 1), np.zeros(1, int), np.zeros((1, 1)))
        proxy = field.law.tail_bound()[1].item()
        for count in (1, 10, 1000):
            assert (
                stats.binom.sf(
                    count * chance + hoeffding_tail(level)[0] * (count * proxy) ** 0.5, count, chance
                )
                <= probability
            )


def test_a_linear_model_pays_hoeffdings_price_for_uniform_noise_and_for_the_flips_mean():
    model, alone = uamp.GCN.from_weights([([[0, 3], [0, 4]], [0, 20])]), uamp.Graph.from_edges([], 1)
    t = np.sqrt(2 * np.log(20))
    assert uamp.certify(model, alone, [[0, 0]], uamp.UniformNoise(1)).radius == pytest.approx(4 - t / 3**0.5)
    assert uamp.certify(model, alone, [[1, 1]], uamp.FlipNoise(0.5)).radius == pytest.approx(
        (27 - 3.5) / 5 - t / 2
    )


def test_an_attacker_can_flip_a_noisy_bit_back():
    alone, ones = uamp.Graph.from_edges([], 1), np.ones((1, 2))
    model = uamp.GCN.from_weights([(np.eye(2), np.zeros(2))])
    field = receptive_field(model, alone, ones, uamp.FlipNoise([0, 1]), None)
    room = uamp.Linear(**BITS).threat_on(field, model.stack_on(alone), ones, -5).room
    assert room.up.tolist() == [[0, 1]]


@pytest.mark.parametrize("name", ["gaussian", "uniform", "laplace"])
def test_an_attacker_may_overwrite_the_entries_that_noise_has_moved_past_the_limits(name):
    noise, draw = NOISES.get(name, (uamp.IndependentNoise(0.3), lambda rng, x: rng.normal(0, 0.3, x.shape)))
    model = uamp.GCN.from_weights([(np.outer(np.ones(100), [0, 1]), [0, -60])])
    arguments = model, uamp.Graph.from_edges([], 1), np.ones((1, 100))
    (radius,) = uamp.certify(*arguments, noise, method=uamp.Linear(**BITS)).radius
    kept = np.sort(1 + draw(np.random.default_rng(0), np.ones((2000, 100))))[:, : -int(radius)]
    assert radius > 10
    assert np.mean(kept.sum(axis=1) <= 60) <= 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"norm": 0}, "needs finite `limits=`"),
        ({"limits": (0, 0.5)}, "must lie within the limits, but column 1 has 1"),
        ({"limits": (1, 0)}, "low <= high"),
        ({"limits": ([0, 0, 0], 1)}, "one for each feature"),
    ],
)
def test_wrong_limits_are_refused(options, message):
    arguments = uamp.GCN.from_weights([(np.eye(2), None)]), uamp.Graph.from_edges([], 1), [[0, 1]]
    with pytest.raises(ValueError, match=message):
        uamp.certify(*arguments, NO_NOISE, method=uamp.Linear(**options))
    with pytest.raises(ValueError, match=message):
        uamp.attack(*arguments, **options)
