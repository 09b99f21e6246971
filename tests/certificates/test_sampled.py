import numpy as np
import pytest
from scipy import stats

import uamp
from nonlinear import Nonlinear
from oracle import random_case
from uamp.certificates.certification import strongest_method
from uamp.certificates.sampled import Sampled

ALONE = uamp.Graph.from_edges([], 1)
SIGN = uamp.GCN.from_weights([([[1.0, 0]], None)])
"""On nodes without edges, a draw's radius is its one feature."""


def radii_of_copies(copies, value, noise, delta, **settings):
    graph, features = uamp.Graph.from_edges([], copies), np.full((copies, 1), value)
    return uamp.certify(SIGN, graph, features, noise, method=Sampled(**settings), delta=delta).radius


@pytest.mark.parametrize(("draws", "confidence"), [(20, 0.9), pytest.param(45, 0.99, marks=pytest.mark.slow)])
def test_the_radius_passes_the_true_quantile_as_often_as_its_rank_says_and_no_more(draws, confidence):
    radii = radii_of_copies(2000, 3.0, uamp.IndependentNoise(1), 0.2, draws=draws, confidence=confidence)
    chances = stats.binom.cdf(np.arange(draws), draws, 0.2)
    low, high = stats.binom.interval(0.999, 2000, chances[chances <= 1 - confidence].max())
    assert low <= np.sum(radii > 3 + stats.norm.ppf(0.2)) <= high
    assert np.mean(radii > 3 + stats.norm.ppf(0.2)) <= 1 - confidence


def test_a_draw_that_changes_the_label_counts_as_zero():
    """Half of these draws lead by much, with the other label."""
    assert not radii_of_copies(20, 0.01, uamp.IndependentNoise(10), 0.1, draws=100).any()


def test_a_tied_label_has_no_radius_even_if_every_draw_breaks_the_tie_its_way():
    noise = uamp.SampledNoise(lambda rng: rng.uniform(1, 2, (2, 1)))
    assert not radii_of_copies(2, 0.0, noise, 0.5, draws=10).any()


@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize(("lowest", "expected"), [(0, 0.1), (0.25, np.inf)])
def test_the_limits_are_measured_from_the_noisy_value(norm, lowest, expected):
    """The first feature starts at its limit. Noise takes both to 0.3, where the margin is 0.1."""
    model = uamp.GCN.from_weights([([[1.0, 0], [1, 0]], [0, 0.5])])
    noise = uamp.SampledNoise(lambda rng: [[0.3 - lowest, -0.7]])
    method = Sampled(draws=10, norm=norm, limits=(lowest, 1), mask=[True, False])
    radius = uamp.certify(model, ALONE, [[lowest, 1]], noise, method=method, delta=0.5).radius
    assert radius == pytest.approx(expected, rel=0.02)


def test_too_few_draws_are_refused_with_the_number_needed():
    with pytest.raises(uamp.UampError, match="at least 135,"):
        radii_of_copies(1, 3.0, uamp.IndependentNoise(1), 0.05, draws=134)
    assert Sampled(draws=135).rank(0.05) == 1


@pytest.mark.parametrize("settings", [{"draws": 0}, {"confidence": 99.9}, {"confidence": 1}, {"seed": -1}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(uamp.UampError, match=next(iter(settings))):
        Sampled(**settings)


@pytest.mark.slow
def test_the_short_cut_gives_the_order_statistic_of_full_proofs():
    model, graph, features, _ = random_case(0, "relu", 2, nodes=6).arguments
    noise, method = uamp.IndependentNoise(0.05), Sampled(draws=30, confidence=0.9)
    certificate = uamp.certify(model, graph, features, noise, method=method, delta=0.2)
    drawn = noise.on(graph, np.arange(6), features).noisy(features, np.random.default_rng(0), 30)
    each = [uamp.certify(model, graph, noisy, uamp.IndependentNoise(0)) for noisy in drawn]
    radii = np.sort([one.radius * (one.label == certificate.label) for one in each], axis=0)
    assert certificate.radius == pytest.approx(radii[method.rank(0.2) - 1], rel=0.02)
    assert certificate.radius.any()
    assert (certificate.guarantee, certificate.confidence) == ("statistical", 0.9)


def test_a_missing_edge_lowers_the_radius_only_if_it_is_likely():
    """With its neighbour, node 0 has the margin (1 + 5) / 2 and a gradient of the length sqrt(1/2)."""
    graph, method = uamp.Graph.from_edges([(0, 1), (1, 0)], 2), Sampled(draws=40)
    for drop, expected in [(0.01, 3 * 2**0.5), (0.6, 1)]:
        noise = uamp.EdgeNoise(drop)
        certificate = uamp.certify(SIGN, graph, [[1], [5]], noise, method=method, delta=0.4, nodes=[0])
        assert certificate.radius == pytest.approx(expected)


@pytest.mark.slow
def test_through_attention_the_radius_stays_below_the_ceiling():
    *problem, _ = Nonlinear(1, ["attention"]).arguments
    noise, keywords = uamp.IndependentNoise(0.02), {"delta": 0.3, "nodes": [0, 1, 2]}
    radius = uamp.certify(*problem, noise, method=Sampled(draws=20), **keywords).radius
    ceiling = uamp.attack(*problem, noise=noise, draws=10, **keywords).interval[:, 1]
    assert (radius <= ceiling).all()
    assert radius.any()


def test_the_strongest_method_follows_from_the_model_and_the_noise():
    plain, attending = random_case(0).arguments[:3], Nonlinear(0, ["attention"]).arguments[:3]
    opaque = uamp.from_function(lambda x: x[:, :2], plain[1]), *plain[1:]
    own = uamp.SampledNoise(lambda rng: rng.normal(size=plain[2].shape))
    for problem, noise, expected in [
        (plain, uamp.LaplaceNoise(0.1), "linear"),
        (plain, own, "sampled"),
        (plain, uamp.EdgeNoise(0.1), "sampled"),
        (attending, uamp.IndependentNoise(0), "linear"),
        (attending, uamp.IndependentNoise(0.1), "sampled"),
        (opaque, uamp.IndependentNoise(0.1), None),
    ]:
        assert strongest_method(*problem, noise) == expected
