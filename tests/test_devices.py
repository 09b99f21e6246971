"""The GPU's code, on a GPU where JAX sees one and otherwise on its CPU back end."""

import math
import os
import re
import subprocess
import sys

import jax
import numpy as np
import pytest
from scipy import sparse, special

import uamp
from oracle import NOISES, assert_close, node_blocks, random_case
from uamp._util.devices import on_device
from uamp.moments.covariance.dense import device as dense_on_device
from uamp.moments.sampling import device as device_draws
from uamp.moments.sampling.linear_part import LinearPart

HAS_GPU = jax.default_backend() == "gpu"


@pytest.fixture(autouse=True)
def device(monkeypatch):
    # The CPU's own kernels must not stand in.
    monkeypatch.delattr("uamp.moments.sampling.sampler.Sampler._draw")
    monkeypatch.delattr("uamp.moments.covariance.dense.host.DenseCovariance.aggregate")
    with uamp.using(device="gpu" if HAS_GPU else "jax-cpu"):
        yield


@pytest.mark.parametrize(("method", "noise"), [("ptpe", "coupled"), ("1d-t2-tr", "independent")])
def test_the_dense_layout_equals_the_kronecker_form(method, noise):
    case = random_case(0, "gelu", 3, noise)
    mean, cov = case.moments(method)
    dense = uamp.Expansion(method, layout="dense")
    assert_close(uamp.propagate(*case.arguments, method=dense, covariance="full").cov, cov)
    assert_close(uamp.propagate(*case.arguments, method=dense).node_cov, node_blocks(cov, mean.shape[1]))
    assert dense_on_device.DeviceCovariance.kronecker(np.eye(2), np.eye(2)).matrices.dtype == np.float64


@pytest.mark.parametrize("noise", NOISES)
def test_sampled_moments_are_the_oracles_within_their_standard_error(noise, monkeypatch):
    monkeypatch.setattr(device_draws, "BATCH_BYTES", 2**21)
    case = random_case(1, "tanh", 2, noise)
    logits = case.logits(case.sample_inputs(100_000, seed=0)).reshape(100_000, -1)
    method = uamp.Sampling(draws=9000, control_variate=noise != "coupled")
    moments = uamp.propagate(*case.arguments, method=method, covariance="full")
    assert_close(moments.cov, np.cov(logits.T), 0.08)
    assert_close(moments.node_cov, node_blocks(moments.cov, moments.mean.shape[1]), 1e-10)
    assert np.linalg.norm(moments.mean.ravel() - logits.mean(axis=0)) < 0.04 * np.sqrt(
        logits.var(axis=0).sum()
    )


def test_auto_takes_its_plain_draws_on_the_device(monkeypatch):
    monkeypatch.setattr(LinearPart, "cost", lambda _: np.inf)
    monkeypatch.delattr("uamp.moments.sampling.sampler.Runs._batches")
    case = random_case(1, "tanh", 2)
    moments = uamp.propagate(*case.arguments, method="auto")
    assert_close(np.sqrt(moments.variance), case.logits(case.sample_inputs(20_000, seed=0)).std(axis=0), 0.1)


def test_smoothing_a_linear_model_stays_just_below_the_distance_to_its_boundary():
    model, graph = uamp.GCN.from_weights([([[1, 0]], None)]), uamp.Graph.from_edges([], 3)
    certificate = uamp.smooth(model, graph, [[0.5], [-1], [9]], sigma=1, delta=0.001)
    assert certificate.label.tolist() == [0, 1, 0]
    assert certificate.radius[:2] == pytest.approx([0.46, 0.955], abs=0.04)
    assert certificate.radius[2] == pytest.approx(special.ndtri(0.001 ** (1 / 9900)))


def test_the_sparse_product_is_scipys_for_empty_rows_and_hubs():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(30, 40)) * (rng.random((30, 40)) < rng.permutation(30)[:, None] / 29)
    x = rng.normal(size=(40, 3))
    with on_device(double=True):
        for dense in (matrix, 0 * matrix):
            product = device_draws.PaddedRows.of(sparse.csr_array(dense)) @ jax.numpy.asarray(x)
            assert np.allclose(product, dense @ x, rtol=0, atol=1e-12)


def crowded_problem(weight):
    rng = np.random.default_rng(0)
    graph = uamp.Graph.from_edges(rng.integers(60, size=(2000, 2)), 60)
    return uamp.GCN.from_weights([(weight, None)]), graph, rng.normal(size=(60, len(weight)))


def test_two_classes_with_the_same_weights_tie_in_every_draw():
    vote = uamp.smooth(*crowded_problem(np.repeat([[0.3], [-1.7], [0.9]], 2, axis=1)), sigma=1, draws=100)
    assert vote.radius == pytest.approx(special.ndtri(0.05 ** (1 / 100)))
    assert not vote.label.any()


def test_a_batchs_values_on_the_edges_fit_its_planned_size(monkeypatch):
    outputs, sizes = device_draws._outputs, []

    def measured(*arguments):
        program = outputs.trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()
        shapes = re.findall(r"tensor<([0-9x]+)xf64>", program)
        sizes.extend(8 * math.prod(map(int, shape.split("x"))) for shape in shapes)
        return outputs(*arguments)

    monkeypatch.setattr(device_draws, "BATCH_BYTES", 2**20)
    monkeypatch.setattr(device_draws, "_outputs", measured)
    uamp.propagate(*crowded_problem(np.eye(4)), uamp.IndependentNoise(1), method=uamp.Sampling(draws=40))
    assert 2**18 < max(sizes) <= 2**20


def test_training_learns_there():
    graph = uamp.Graph.from_edges([], 4)
    assert uamp.train(graph, np.eye(4), [0, 1, 1, 0])(graph, np.eye(4)).argmax(axis=1).tolist() == [
        0,
        1,
        1,
        0,
    ]


@pytest.mark.skipif(HAS_GPU, reason="JAX sees a GPU")
def test_asking_for_a_gpu_that_is_not_there_fails_and_says_so():
    arguments = random_case(0).arguments
    calls = [
        lambda: uamp.propagate(*arguments, method="ptpe"),
        lambda: uamp.propagate(*arguments, method="sampling"),
        lambda: uamp.smooth(*arguments[:3], sigma=1),
        lambda: uamp.train(*arguments[1:3], np.arange(14) % 2),
    ]
    for call in calls:
        with uamp.using(device="gpu"), pytest.raises(ValueError, match="JAX sees no GPU"):
            call()


@pytest.mark.parametrize("double", [False, True])
def test_products_ask_for_full_precision(double):
    with on_device(double=double):
        square = jax.numpy.ones((2, 2))
        assert "precision = [HIGHEST, HIGHEST]" in jax.jit(jax.numpy.matmul).lower(square, square).as_text()


def test_jaxs_reason_for_a_failing_gpu_is_passed_on(monkeypatch):
    def devices(platform):
        raise RuntimeError("CUDA driver version is insufficient")

    monkeypatch.setattr(jax, "devices", devices)
    with uamp.using(device="gpu"), pytest.raises(ValueError, match=r"gpu-cuda12.*version is insufficient"):
        uamp.propagate(*random_case(0).arguments, method="ptpe")


def test_running_out_of_the_devices_memory_names_the_budget():
    with pytest.raises(ValueError, match="memory ran out: set `memory_gb=`"), on_device(double=True):
        np.asarray(jax.numpy.zeros((2**28, 2**28)))


PLUGIN = """
import pathlib
from jax.extend.backend import register_backend_factory

def initialize():
    register_backend_factory("stand_in", pathlib.Path("started").touch, priority=-1, fail_quietly=True)
"""


@pytest.mark.skipif(HAS_GPU, reason="JAX sees a GPU")
@pytest.mark.parametrize("choice", ["cpu", "gpu"])
def test_a_command_starts_other_back_ends_only_for_the_gpu(tmp_path, choice):
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins/stand_in.py").write_text(PLUGIN)
    for name, array in {
        "edges": [[0, 1], [1, 0], [2, 2]],
        "features": np.eye(3),
        "labels": [0, 0, 1],
    }.items():
        np.save(tmp_path / name, array)
    flags = f"--edges edges.npy --features features.npy --labels labels.npy --epochs 1 --device {choice}"
    environment = {name: text for name, text in os.environ.items() if name != "JAX_PLATFORMS"}
    run = subprocess.run(
        [sys.executable, "-m", "uamp", "train", *flags.split()], cwd=tmp_path, env=environment
    )
    assert (run.returncode, (tmp_path / "started").exists()) == ((1, True) if choice == "gpu" else (0, False))
