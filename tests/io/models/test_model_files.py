"""What a model file must be before anything is said about it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import uamp

UNCHECKED = Path(__file__).parents[2] / "cases/unchecked.safetensors"
GRAPH = uamp.Graph.from_edges([[0, 1], [1, 2], [2, 0]], 3)
NOISE = uamp.IndependentNoise(0.1)


@pytest.mark.parametrize("kind", ["safetensors", "pt", "dict"])
def test_bare_weights_are_refused_with_the_lines_that_export_the_module(tmp_path, kind):
    weights = {"conv.lin.weight": np.ones((2, 3))}
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "model.pt").write_bytes(b"PK\x03\x04")
    with pytest.raises(ValueError, match=r"\n +model = uamp.from_torch\(.*\n +uamp.save_model\("):
        uamp.load_model(weights if kind == "dict" else tmp_path / f"model.{kind}")


def test_an_unchecked_file_opens_and_gets_no_certificate_even_after_another_save(tmp_path, caplog):
    uamp.save_model(uamp.load_model(UNCHECKED), tmp_path / "again.safetensors")
    assert "may be another model than yours" in caplog.text
    model, bits = uamp.load_model(tmp_path / "again.safetensors"), np.eye(3)
    assert uamp.propagate(model, GRAPH, bits, NOISE).variance.min() > 0
    sgc = replace(uamp.SGC.from_weights(np.eye(3), hops=1), unchecked_import=True)
    binary = replace(uamp.GCN.from_weights([(np.ones((3, 1)), None)]), unchecked_import=True)
    for claim in (
        lambda: uamp.certify(model, GRAPH, bits, NOISE),
        lambda: uamp.certify(binary, GRAPH, bits, NOISE, method="quadratic"),
        lambda: uamp.smooth(model, GRAPH, bits, sigma=0.1),
        lambda: uamp.smooth_bits(model, GRAPH, bits, uamp.FlipNoise(0.1)),
        lambda: uamp.holdout_bound(model, GRAPH, bits, NOISE, [0, 1, 0], held_out=[0, 1], test=[2]),
        lambda: uamp.generalization_gap(sgc, GRAPH, bits, NOISE, [0, 1, 0], training=[0, 1]),
    ):
        with pytest.raises(ValueError, match="gets no certificate or bound"):
            claim()


def test_no_flipped_bit_of_a_file_changes_the_outputs(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "model.safetensors"
    model = uamp.GCN.from_weights([(rng.normal(size=(3, 2)), [1, 2]), (rng.normal(size=(2, 2)), None)])
    uamp.save_model(model, path)
    content, refused = path.read_bytes(), 0
    for place, byte in enumerate(content):
        path.write_bytes(content[:place] + bytes([byte ^ 1 << rng.integers(8)]) + content[place + 1 :])
        try:
            assert np.array_equal(uamp.load_model(path)(GRAPH, np.eye(3)), model(GRAPH, np.eye(3)))
        except ValueError:
            refused += 1
    assert refused > 0.95 * len(content)


def test_a_record_that_is_nested_too_deeply_is_damaged(tmp_path):
    safetensors.numpy.save_file({}, tmp_path / "model.safetensors", {"record": "[" * 10**5})
    with pytest.raises(ValueError, match="damaged"):
        uamp.load_model(tmp_path / "model.safetensors")
