import numpy as np
import pytest
from scipy import special, stats

from uamp.activations import ACTIVATIONS

EXACT = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * stats.norm.cdf(x),
    "tanh": np.tanh,
    "sigmoid": special.expit,
}


@pytest.mark.parametrize("name", EXACT)
def test_the_loops_are_accurate_at_any_magnitude(name):
    magnitudes = np.concatenate([np.linspace(0, 50, 100_001), np.logspace(-150, 150, 1001)])
    x = np.concatenate([magnitudes, -magnitudes])
    values = x.copy()
    ACTIVATIONS[name].apply_in_place(values)
    assert np.abs(values - EXACT[name](x)).max() < 2e-14
    if name != "sigmoid":
        np.testing.assert_allclose(values[x > 0], EXACT[name](x[x > 0]), rtol=1e-12)
