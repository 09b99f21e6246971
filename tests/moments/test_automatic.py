"""`auto` reaches its tolerance, and says truly how far off it is."""

import pickle

import numpy as np
import pytest
from scipy import special

import uamp
from branching import Branching
from oracle import NOISES, assert_close, node_blocks, random_case
from uamp.io.artifacts import make_record
from uamp.moments.automatic import Stopping
from uamp.moments.result import load_moments, save_moments
from uamp.moments.sampling.linear_part import LinearPart

ALONE = uamp.Graph.from_edges([], 1)
RECTIFIER = uamp.GCN.from_weights([(np.eye(1), None)] * 2)


@pytest.fixture(params=["antithetic-cv", "sampling"])
def way(request, monkeypatch):
    monkeypatch.setattr(LinearPart, "cost", lambda _: np.inf if request.param == "sampling" else -np.inf)
    monkeypatch.setattr(Stopping, "least_pairs", lambda *_: 32)
    return request.param


def errors(moments, mean, std):
    gaps = np.sqrt(moments.variance) - std, moments.mean - mean
    return np.linalg.norm(gaps, axis=(1, 2)) / np.linalg.norm(std)


def linear_cov(arguments, input_cov):
    """From the model's response to each entry of the features."""
    model, graph, features, _ = arguments
    steps = np.eye(features.size).reshape(-1, *features.shape)
    jacobian = np.array([(model(graph, step) - model(graph, 0 * step)).ravel() for step in steps])
    return node_blocks(jacobian.T @ input_cov @ jacobian, model.num_classes)


@pytest.mark.parametrize(
    ("activation", "noise"), [("relu", "independent"), ("tanh", "correlated"), ("gelu", "coupled")]
)
def test_the_estimated_errors_are_the_true_ones_under_strong_noise(activation, noise, way):
    case = random_case(3, activation, noise=noise).with_noise_scaled(3)
    logits = case.logits(case.sample_inputs(40_000, 0))
    runs = [
        uamp.propagate(*case.arguments, method=uamp.Automatic(tolerance=0.04, seed=seed))
        for seed in range(24)
    ]
    true = np.sqrt(
        np.mean([errors(run, logits.mean(axis=0), logits.std(axis=0)) ** 2 for run in runs], axis=0)
    )
    assert {run.method for run in runs} == {way}
    assert max(run.accuracy.std for run in runs) <= 0.04
    assert np.mean([run.accuracy for run in runs], axis=0) == pytest.approx(true, rel=0.25)
    assert min(np.linalg.eigvalsh(run.node_cov).min() for run in runs) > -1e-12


@pytest.mark.parametrize(("seed", "noise"), list(enumerate(NOISES)))
def test_a_model_with_branches_has_the_covariances_of_plain_draws(seed, noise, way):
    model = Branching(seed, noise)
    logits = model.logits(model.case.sample_inputs(20_000, 0))
    moments = uamp.propagate(*model.arguments, method=uamp.Automatic(tolerance=0.01))
    cov = node_blocks(np.cov(logits.reshape(len(logits), -1).T), logits.shape[2])
    assert moments.method == way
    assert np.linalg.norm(moments.node_cov - cov) < 0.06 * np.linalg.norm(cov)


@pytest.mark.parametrize("kind", ["shared", "sparse", "dense", "uniform", "flips"])
def test_wide_features_have_their_exact_covariance_without_an_activation_or_far_from_its_kink(
    kind, monkeypatch
):
    monkeypatch.setattr(LinearPart, "cost", lambda _: -np.inf)
    rng, graph = np.random.default_rng(0), random_case(0, nodes=8).arguments[1]
    features, std = 1.0 * (rng.random((8, 50)) < 0.1), rng.uniform(0.1, 0.2, (8, 50))
    noise, variance = {
        "shared": (uamp.IndependentNoise(std[0]), np.tile(std[0] ** 2, 8)),
        "sparse": (uamp.IndependentNoise(std * features), (std * features) ** 2),
        "dense": (uamp.IndependentNoise(std), std**2),
        "uniform": (uamp.UniformNoise(std), std**2 / 3),
        "flips": (uamp.FlipNoise(std), std * (1 - std)),
    }[kind]
    first, last = rng.normal(size=(50, 37)), rng.normal(size=(37, 3))
    linear = uamp.SGC.from_weights(first @ last, hops=2), graph, features, noise
    expected, exact = linear_cov(linear, np.diag(variance.ravel())), uamp.propagate(*linear, method="auto")
    assert (exact.method, exact.draws, exact.accuracy) == ("t1", 0, (0, 0))
    assert_close(exact.node_cov, expected, 1e-10)
    active = uamp.GCN.from_weights([(first, np.full(37, 100)), (last, None)])
    moments = uamp.propagate(active, *linear[1:], method="auto")
    assert moments.method == ("sampling" if kind == "flips" else "antithetic-cv")
    assert_close(moments.node_cov, expected, 0.15 if kind == "flips" else 1e-4)


@pytest.mark.parametrize("scale", [1e-100, 1e-25, 1, 1e25, 1e100])
def test_a_rectified_gaussian_has_its_closed_form_at_any_scale(scale, way):
    moments = uamp.propagate(
        RECTIFIER, ALONE, [[0]], uamp.IndependentNoise(scale), method=uamp.Automatic(tolerance=0.01)
    )
    assert moments.mean.item() / scale == pytest.approx(1 / np.sqrt(2 * np.pi), rel=0.06)
    assert np.sqrt(moments.variance.item()) / scale == pytest.approx(np.sqrt(0.5 - 0.5 / np.pi), rel=0.03)


def test_noise_that_single_precision_would_round_away_is_kept(way):
    moments = uamp.propagate(RECTIFIER, ALONE, [[1e6]], uamp.IndependentNoise(1e-3), method="auto")
    assert np.sqrt(moments.variance.item()) == pytest.approx(1e-3, rel=0.06)


def test_without_noise_the_moments_are_the_logits(way):
    case = random_case(0, "sigmoid").with_noise_scaled(0)
    moments = uamp.propagate(*case.arguments, method="auto")
    assert_close(moments.mean, case.logits(case.features), 1e-12)
    assert not moments.node_cov.any()
    assert moments.accuracy == (0, 0)


def test_an_opaque_model_is_sampled_for_longer_if_its_tails_are_heavy():
    graph, noise = uamp.Graph.from_edges([], 20), uamp.IndependentNoise(1)
    plain, squared = (
        uamp.propagate(
            uamp.from_function(f, graph, regression=True),
            graph,
            np.zeros((20, 1)),
            noise,
            method=uamp.Automatic(tolerance=0.05),
        )
        for f in (lambda x: x + 1, lambda x: x**2)
    )
    # The relative error of a standard deviation is the root of `(kurtosis - 1) / (4 draws)`.
    assert plain.draws == pytest.approx(2 / (4 * 0.05**2), rel=0.2)
    assert squared.draws == pytest.approx(14 / (4 * 0.05**2), rel=0.2)
    assert errors(squared, 1, np.full((20, 1), np.sqrt(2)))[0] < 0.08


def test_it_says_so_if_rare_draws_keep_it_from_the_tolerance(caplog):
    method = uamp.Automatic(tolerance=0.05)
    moments = uamp.propagate(RECTIFIER, ALONE, [[0]], uamp.FlipNoise(0.02), method=method)
    assert moments.accuracy.std > 0.05
    assert "still off by" in caplog.text


def test_an_output_with_little_variance_has_its_own_error_and_gets_more_draws():
    """The last 20 of 2,000 nodes sit at the kink, with a hundredth of the others' noise."""
    small = np.arange(2000)[:, None] >= 1980
    noise = uamp.IndependentNoise(np.where(small, 0.01, 1))
    moments = uamp.propagate(RECTIFIER, uamp.Graph.from_edges([], 2000), np.where(small, 0, 100), noise)
    frame = moments.to_frame()[1980:]
    truth = {"mean": 0.01 / np.sqrt(2 * np.pi), "std": 0.01 * np.sqrt(0.5 - 0.5 / np.pi)}
    for name, true in truth.items():
        assert 0.5 < np.sqrt(np.mean(((frame[f"{name}_0"] - true) / frame[f"{name}_error_0"]) ** 2)) < 1.6
    assert moments.relative_error.max() <= 0.05
    assert "the least certain one by" in repr(moments)


@pytest.mark.parametrize("reached", [1, 600])
def test_one_noisy_entry_gets_the_draws_of_one_node_however_many_there_are(reached):
    graph = uamp.Graph.from_edges([[0, k] for k in range(1, reached)], 600)
    model = uamp.GCN.from_weights([(np.eye(1), None)] * 2, "tanh")
    problem = model, graph, np.zeros((600, 1)), uamp.IndependentNoise(0.5 * np.eye(600, 1))
    assert uamp.propagate(*problem).draws >= uamp.propagate(*problem, nodes=[0]).draws > 600


@pytest.mark.parametrize("model", [RECTIFIER, uamp.from_function(np.abs, ALONE)])
def test_draws_that_all_missed_a_rare_flip_do_not_end_it(model):
    for seed in range(3):
        method = uamp.Automatic(tolerance=0.05, seed=seed)
        moments = uamp.propagate(model, ALONE, [[0]], uamp.FlipNoise(0.002), method=method)
        assert abs(np.sqrt(moments.variance) - np.sqrt(0.002 * 0.998)) < 3 * moments.std_error


@pytest.mark.parametrize("level", [0.5, 0.95, 0.99])
def test_an_interval_holds_its_share_of_a_skewed_output(level):
    noise = uamp.IndependentNoise(1)
    opaque = uamp.propagate(uamp.from_function(np.exp, ALONE), ALONE, [[0]], noise, method="t1")
    low, high = special.ndtr(np.log(opaque.interval(level))).ravel()
    assert level <= high - low < level + 0.06
    moments = uamp.propagate(RECTIFIER, ALONE, [[0]], noise)
    low, high = np.ravel(moments.interval(level))
    assert low == 0
    assert special.ndtr(high) == pytest.approx((1 + level) / 2, abs=(1 - level) / 6)
    assert pickle.loads(pickle.dumps(opaque)).interval(level)[1] == pytest.approx(1 + (1 - level) ** -0.5)


def test_nodes_and_the_budget_change_only_the_sampling_error_and_threads_nothing(way, monkeypatch, tmp_path):
    arguments, method = random_case(1, "tanh", 2, nodes=60).arguments, uamp.Automatic(tolerance=0.04)
    whole = uamp.propagate(*arguments, method=method)
    with uamp.using(memory_gb=1e-4):
        divided = uamp.propagate(*arguments, method=method, nodes=np.arange(60)[::-1])
    assert 0 < errors(divided, whole.mean[::-1], np.sqrt(whole.variance[::-1]))[0] < 0.1
    assert divided.accuracy.std <= 0.04
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 3)
    save_moments(uamp.propagate(*arguments, method=method), tmp_path / "moments.npz", make_record({}))
    threaded = load_moments(tmp_path / "moments.npz")
    assert threaded.node_cov.tobytes() == whole.node_cov.tobytes()
    assert threaded.std_error.tobytes() == whole.std_error.tobytes()
    assert (threaded.accuracy.std, threaded.draws) == (whole.accuracy.std, whole.draws)


@pytest.mark.parametrize("convolutions", [1, 2])
def test_the_full_covariance_holds_the_nodes_blocks(convolutions):
    case = random_case(0, "tanh", convolutions).with_noise_scaled(0.1)
    moments, (mean, cov) = (
        uamp.propagate(*case.arguments, method="auto", covariance="full"),
        case.moments("ptpe"),
    )
    assert_close(node_blocks(moments.cov, mean.shape[1]), moments.node_cov)
    assert np.linalg.norm(moments.cov - cov) <= (1e-10 if convolutions == 1 else 0.15) * np.linalg.norm(cov)


@pytest.mark.parametrize("tolerance", [0, 1, np.nan, "2%"])
def test_a_bad_tolerance_is_refused(tolerance):
    with pytest.raises(ValueError, match="tolerance"):
        uamp.Automatic(tolerance=tolerance)
