import numpy as np
import pytest

import uamp
from oracle import ACTIVATIONS, NOISES, assert_close, node_blocks, random_case
from uamp.models.receptive.field import receptive_field
from uamp.moments.sampling.batch_forward import BatchForward
from uamp.moments.sampling.draws import Draws
from uamp.moments.sampling.running_moments import RunningMoments


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("noise", NOISES)
def test_both_samplers_match_independent_draws(activation, noise):
    case = random_case(0, activation, 3, noise, nodes=8)
    # A ReLU that is rarely on can leave a covariance of 60,000 draws 5% off, so the reference takes more.
    logits = case.logits(case.sample_inputs(300_000, seed=1))
    cov = np.cov(logits.reshape(300_000, -1).T)
    for control_variate in (False, True):
        method = uamp.Sampling(draws=60_000, control_variate=control_variate)
        moments = uamp.propagate(*case.arguments, method=method, covariance="full")
        # Five standard errors of the difference between two estimates.
        standard_error = np.sqrt(np.trace(cov) * (1 / 60_000 + 1 / 300_000))
        assert np.linalg.norm(moments.mean - logits.mean(axis=0)) < 5 * standard_error
        assert_close(moments.cov, cov, 0.05)
        assert_close(moments.node_cov, node_blocks(moments.cov, logits.shape[-1]))


@pytest.mark.parametrize("noise", NOISES)
def test_the_control_variate_is_exact_for_a_linear_network(noise):
    case = random_case(0, convolutions=1, noise=noise)
    mean, cov = case.moments("t1")
    method = uamp.Sampling(draws=5, control_variate=True)
    moments = uamp.propagate(*case.arguments, method=method, covariance="full")
    assert_close(moments.mean, mean)
    assert_close(moments.cov, cov)


@pytest.mark.parametrize("method", ["sampling", "sampling-cv"])
def test_without_noise_sampling_is_the_forward_pass(method):
    case = random_case(0)
    moments = uamp.propagate(*case.arguments[:3], uamp.IndependentNoise(0), method=method, nodes=[3, 1])
    assert moments.method == method
    assert_close(moments.mean, case.logits(case.features)[[3, 1]])
    assert np.abs(moments.node_cov).max() < 1e-25


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_draw_is_the_forward_pass_on_its_noise(activation):
    case = random_case(0, activation, 3)
    graph, rng = case.arguments[1], np.random.default_rng(0)
    # As wide as the input, so that the first weight is not folded into the noise.
    width = case.features.shape[1]
    layers = [(rng.normal(size=(width, width)), rng.normal(size=width)) for _ in range(3)]
    model = uamp.GCN.from_weights(layers, activation)
    field = receptive_field(model, graph, case.features, uamp.IndependentNoise(1), None)
    [(noise, count)] = Draws(field).batches(21, rng)
    logits = BatchForward(field)(noise)
    assert count == 21
    for draw in range(21):
        assert_close(logits[..., draw].T, model(graph, case.features + noise[..., draw].T), 1e-12)


def test_running_moments_of_uneven_batches_equal_numpys_far_from_the_origin():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(200, 50, 3))
    y = 1e6 + z + rng.normal(size=z.shape) ** 2
    running = RunningMoments(np.full((200, 3), 1e6), whole=True)
    for batch in np.split(np.arange(50), [7, 49]):
        running.add(len(batch), *(x[:, np.resize(batch, 48)].transpose(2, 0, 1).copy() for x in (y, z)))
    mean, node_cov, cov, _ = running.finish()
    expected = np.cov(y.mT.reshape(600, 50)) - np.cov(z.mT.reshape(600, 50))
    assert_close(mean, (y - z).mean(axis=1), 1e-14)
    assert_close(cov, expected, 1e-9)
    assert_close(node_cov, node_blocks(expected, 3), 1e-9)


def test_standard_errors_match_the_spread_over_seeds_and_the_control_variate_lowers_them():
    arguments = random_case(1, "tanh", 2).arguments
    spreads = []
    for control_variate in (False, True):
        methods = [
            uamp.Sampling(draws=500, seed=seed, control_variate=control_variate) for seed in range(150)
        ]
        runs = [uamp.propagate(*arguments, method=method, covariance="full") for method in methods]
        fields = ("mean", "node_cov", "cov")
        spreads.append([np.linalg.norm(np.std([getattr(run, f) for run in runs], axis=0)) for f in fields])
        assert np.mean([run.standard_error for run in runs], axis=0) == pytest.approx(spreads[-1], rel=0.15)
    assert (np.array(spreads[1]) < np.array(spreads[0]) / 2).all()


def test_a_seed_fixes_the_draws():
    arguments = random_case(0).arguments
    first, again, other = (
        uamp.propagate(*arguments, method=uamp.Sampling(draws=50, seed=seed)).mean for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
