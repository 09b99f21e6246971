import numpy as np
import pytest

from oracle import NOISES, assert_close, random_case
from uamp.artifacts import make_record
from uamp.data.dataset import load_noise, save_noise


@pytest.mark.parametrize("kind", NOISES)
def test_stored_noise_draws_from_its_distribution(kind, tmp_path):
    case = random_case(0, noise=kind, nodes=6)
    save_noise(case.noise, tmp_path / "noise.npz", make_record({}))
    nodes, features = case.features.shape
    noise = load_noise(tmp_path / "noise.npz").on(case.arguments[1], np.arange(nodes), features)
    draws = noise.sample(np.random.default_rng(0), 100_000).mT.reshape(nodes * features, -1)
    assert_close(np.cov(draws), case.input_cov, 0.03)


@pytest.mark.parametrize("kind", NOISES)
def test_mean_std_averages_the_marginal_deviations(kind):
    case = random_case(0, noise=kind)
    actual = case.noise.on(case.arguments[1], np.arange(14), case.features.shape[1]).mean_std()
    assert actual == pytest.approx(np.sqrt(np.diag(case.input_cov)).mean())
