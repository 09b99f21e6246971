import numpy as np
import pytest

from oracle import NOISES, assert_close, random_case
from uamp.artifacts import make_record
from uamp.data.dataset import load_noise, save_noise
from uamp.noise import mean_std


@pytest.mark.parametrize("kind", NOISES)
def test_stored_noise_draws_from_its_distribution(kind, tmp_path):
    case = random_case(0, noise=kind, nodes=6)
    save_noise(case.noise, tmp_path / "noise.npz", make_record({}))
    nodes, features = case.features.shape
    noise = load_noise(tmp_path / "noise.npz").project(case.arguments[1], np.arange(nodes), np.eye(features))
    draws = noise.sample(np.random.default_rng(0), 100_000).mT.reshape(nodes * features, -1)
    assert_close(np.cov(draws), case.input_cov, 0.03)


@pytest.mark.parametrize("kind", NOISES)
def test_mean_std_averages_the_marginal_deviations(kind):
    case = random_case(0, noise=kind)
    actual = mean_std(case.noise, case.arguments[1], case.features.shape[1])
    assert actual == pytest.approx(np.sqrt(np.diag(case.input_cov)).mean())
