"""Until a state dict has reproduced its model's outputs, it says so, and so does every result."""

import argparse

import numpy as np
import pytest
import safetensors.numpy

import uamp
from exports import EXPORTS, export

GRAPH, FEATURES, LOGITS = export("sgconv")
PATH = EXPORTS / "sgconv/model.safetensors"


def results_of(model):
    given, noise, labels = (model, GRAPH, FEATURES), uamp.IndependentNoise(0.1), LOGITS.argmax(axis=1)
    moments = uamp.propagate(*given, noise)
    return [
        model,
        moments,
        uamp.node_table(*given, moments).iloc[0],
        *(uamp.certify(*given, noise, method=method) for method in ("linear", "theorem1")),
        uamp.attack(*given, nodes=[0]),
        uamp.smooth(*given, sigma=0.1, draws=100),
        uamp.holdout_bound(*given, noise, labels, held_out=[0, 1], test=[2], draws=100),
        uamp.generalization_gap(*given, noise, labels, training=[0, 1], draws=5),
    ]


@pytest.mark.parametrize("checked", [True, False])
def test_the_warning_and_the_mark_last_until_the_check_also_through_saving(caplog, tmp_path, checked):
    model = uamp.load_model(PATH, hops=3, check_logits=(GRAPH, FEATURES, LOGITS) if checked else None)
    assert {bool(result.unchecked_import) for result in results_of(model)} == {not checked}
    uamp.save_model(model, tmp_path / "own.safetensors")
    assert uamp.load_model(tmp_path / "own.safetensors").unchecked_import != checked
    assert sum("--check-logits" in message for message in caplog.messages) == 2 * (not checked)


def test_a_wrong_reading_fails_the_check():
    with pytest.raises(ValueError, match="does not reproduce check_logits"):
        uamp.load_model(PATH, hops=2, check_logits=(GRAPH, FEATURES, LOGITS))
    with pytest.raises(ValueError, match=r"must be \(graph, features"):
        uamp.load_model(PATH, hops=3, check_logits=LOGITS)


@pytest.mark.parametrize("key", ["class_weights", "model.class_weights", "loss.pos_weight"])
def test_the_keys_that_a_refusal_names_leave_the_model(key):
    tensors = {f"model.{name}": x for name, x in safetensors.numpy.load_file(PATH).items()} | {
        key: np.ones(3)
    }
    with pytest.raises(ValueError, match=f"`ignore_keys={key}`"):
        uamp.load_model(tensors, hops=3)
    uamp.load_model(tensors, hops=3, ignore_keys=key, check_logits=(GRAPH, FEATURES, LOGITS))
    with pytest.raises(ValueError, match="'mod', which is neither a key nor a module"):
        uamp.load_model(tensors, hops=3, ignore_keys=["mod"])


def test_scores_and_settings_beside_the_weights_are_skipped_and_arrays_among_them_are_not(tmp_path):
    torch = pytest.importorskip("torch")
    arrays = safetensors.numpy.load_file(PATH)
    weights = {key: torch.tensor(array) for key, array in arrays.items()}
    scores = {"accuracy": np.float32(0.8), "epoch": 3}
    beside = {"scores": scores, "curve": np.ones(4), "options": argparse.Namespace(rate=0.1)}
    for checkpoint in (weights | scores, {"model": weights} | beside):
        torch.save(checkpoint, tmp_path / "model.pt")
        model = uamp.load_model(tmp_path / "model.pt", hops=3)
        np.testing.assert_allclose(model(GRAPH, FEATURES), LOGITS, atol=1e-5)
    torch.save(weights | {"conv.lin.bias": arrays["conv.lin.bias"]}, tmp_path / "model.pt")
    with pytest.raises(ValueError, match="one state dict of named tensors"):
        uamp.load_model(tmp_path / "model.pt", hops=3)
