"""A classifier's file has no last sigmoid or softmax, so its outputs are not the module's values."""

from pathlib import Path

import numpy as np
import pytest

import uamp

VERSION_2 = Path(__file__).parents[2] / "formats/2"


@pytest.mark.parametrize(("head", "width"), [("Sigmoid", 1), ("Softmax", 3), ("LogSoftmax", 3)])
def test_a_file_without_its_head_is_not_loaded_as_a_regression(head, width, tmp_path):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(2, width), getattr(torch.nn, head)(*[1] * (width > 1)))
    uamp.save_model(uamp.from_torch(net.eval(), torch.randn(5, 2)), path := tmp_path / "m.safetensors")
    with pytest.raises(uamp.UampError, match="without its module's last"):
        uamp.load_model(path, regression=True)


def test_a_file_that_does_not_record_its_head_gets_limits_only_if_it_was_saved_as_a_regression():
    features = np.load(VERSION_2 / "features.npy")
    model = uamp.load_model(VERSION_2 / "nodes.safetensors", regression=True)
    np.testing.assert_allclose(model(model.graph, features), np.load(VERSION_2 / "nodes.npy"), atol=1e-5)
    with pytest.raises(uamp.UampError, match="may have been left out"):
        uamp.output_range(model, model.graph, features, within=0.1)
    with pytest.raises(uamp.UampError, match="may have been left out"):
        uamp.risk(model, model.graph, features, uamp.IndependentNoise(0.1), above=1)
    values = uamp.load_model(VERSION_2 / "values.safetensors")
    assert uamp.attack(values, values.graph, features, above=-1e9, nodes=[0]).radius == 0
