import numpy as np
import pytest

from oracle import NOISES, assert_close, random_case
from uamp.io.artifacts import make_record
from uamp.io.stored_data import load_noise, save_noise
from uamp.noise.distribution import NoiseDistribution


@pytest.mark.parametrize("kind", NOISES)
def test_stored_noise_draws_from_its_distribution(kind, tmp_path):
    case = random_case(0, noise=kind, nodes=6)
    save_noise(case.noise, tmp_path / "noise.npz", make_record({}))
    nodes, features = case.features.shape
    noise = load_noise(tmp_path / "noise.npz").on(case.arguments[1], np.arange(nodes), case.features)
    draws = next(noise.batches(np.random.default_rng(0), 100_000, 100_000)).mT.reshape(nodes * features, -1)
    assert_close(np.cov(draws), case.input_cov, 0.03)


@pytest.mark.parametrize("kind", NOISES)
def test_mean_std_averages_the_marginal_deviations(kind):
    case = random_case(0, noise=kind)
    actual = case.noise.on(case.arguments[1], np.arange(14), case.features).mean_std()
    assert actual == pytest.approx(np.sqrt(np.diag(case.input_cov)).mean())


@pytest.mark.parametrize("batch", [1, 1000])
def test_weighting_the_draws_or_their_covariance_gives_the_same_distribution(batch):
    rng = np.random.default_rng(0)
    variances, weight = rng.random((2, 4)), rng.normal(size=(4, 3))
    draws = np.concatenate(
        list(NoiseDistribution(2, variances, weight=weight).batches(rng, 20_000, batch)), axis=1
    )
    assert_close(draws.mT @ draws / 20_000, [weight.T @ np.diag(row) @ weight for row in variances], 0.04)
