import numpy as np
import pytest

import uamp
from branching import Branching
from oracle import ACTIVATIONS, NOISES, assert_close, node_blocks, random_case
from uamp.models.receptive.field import receptive_field
from uamp.moments.sampling import passes
from uamp.moments.sampling.estimate import Estimate
from uamp.moments.sampling.sampler import Sampler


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


@pytest.mark.parametrize(("seed", "activation"), list(enumerate(ACTIVATIONS)))
@pytest.mark.parametrize("tolerance", [0, 0.02])
def test_every_draw_and_its_negative_are_the_forward_pass_in_slabs_of_any_size(
    seed, activation, tolerance, monkeypatch
):
    monkeypatch.setattr(passes, "SLAB_ENTRIES", 2 ** (6 + seed))
    model = Branching(seed, activations=[activation])
    features, rng = model.case.features, np.random.default_rng(0)
    field = receptive_field(*model.arguments[:3], uamp.UniformNoise(1), None)
    sampler, noise = Sampler(field, tolerance, 48), rng.normal(size=(48, *features.shape))
    sampler.noise.factor.draw = lambda *_: noise.swapaxes(0, 1)[field.sources].astype(sampler.dtype, "C")
    [streams] = sampler.changes(48, rng, paired=True)
    assert sampler.dtype == (np.float32 if tolerance else np.float64)
    for change, sign in zip(streams, (1, -1), strict=True):
        expected = model.logits(features + sign * noise).swapaxes(0, 1)
        assert_close(sampler.noiseless + change, expected, 1e-5 if tolerance else 1e-12)


@pytest.mark.parametrize("controlled", [False, True])
def test_the_estimate_from_uneven_batches_equals_numpys_far_from_the_origin(controlled):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(200, 600, 3))
    y = 1e6 + z + rng.normal(size=z.shape) ** 2
    estimate = Estimate((200, 3), whole=True)
    for batch in np.split(np.arange(600), [249, 256, 400, 599]):
        estimate.add([y[:, batch], z[:, batch]][: 1 + controlled])
    mean, node_cov, cov, _ = estimate.finish()
    expected = np.cov(y.mT.reshape(600, -1)) - controlled * np.cov(z.mT.reshape(600, -1))
    assert_close(mean, (y - controlled * z).mean(axis=1), 1e-14)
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
