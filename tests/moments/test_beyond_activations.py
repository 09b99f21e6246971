"""The moments through attention, normalisation, maxima and products, against draws through plain loops."""

import numpy as np
import pytest

import uamp
from nonlinear import KINDS, Nonlinear
from oracle import assert_close

DRAWS = 20_000


def plain_draws(case):
    features = case.case.features
    noise = case.rng.multivariate_normal(np.zeros(features.size), case.case.input_cov, DRAWS)
    return case.logits(features + noise.reshape(DRAWS, *features.shape))


@pytest.mark.parametrize(("seed", "noise"), [(0, "independent"), (1, "correlated"), (2, "coupled")])
def test_auto_is_within_its_stated_errors(seed, noise):
    case = Nonlinear(seed, noise=noise)
    draws, moments = plain_draws(case), uamp.propagate(*case.arguments, method=uamp.Automatic(tolerance=0.01))
    assert "antithetic-cv" in moments.method
    std, squares = draws.std(axis=0), np.square(draws - draws.mean(axis=0))
    errors = np.array([std, squares.std(axis=0) / (2 * std + 1e-12)]) / np.sqrt(DRAWS) + 1e-12
    assert (np.abs(moments.mean - draws.mean(axis=0)) < 4.5 * np.hypot(errors[0], moments.mean_error)).all()
    assert (np.abs(np.sqrt(moments.variance) - std) < 4.5 * np.hypot(errors[1], moments.std_error)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_without_noise_the_mean_is_the_output(kind):
    case = Nonlinear(1, [kind])
    moments = uamp.propagate(*case.arguments[:3], uamp.IndependentNoise(0))
    assert_close(moments.mean, case.logits(case.arguments[2]))
    assert not moments.variance.any()


@pytest.mark.parametrize("kind", KINDS)
def test_the_expansions_beyond_first_order_refuse_by_name(kind):
    for method in ("ptpe", "t2-tr", "1d-t2-gc", "sampling-cv"):
        with pytest.raises(uamp.UampError, match=f"no rule for the operation {kind.title()} in {method}"):
            uamp.propagate(*Nonlinear(1, [kind]).arguments, method=method)


def test_on_a_device_the_draws_stay_on_the_host():
    arguments, method = Nonlinear(1).arguments, uamp.Sampling(draws=20)
    with uamp.using(device="jax-cpu"):
        found = uamp.propagate(*arguments, method=method)
    assert_close(found.node_cov, uamp.propagate(*arguments, method=method).node_cov)
