"""Noise that is not Gaussian, on the edges, or for missing values."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uamp
from oracle import assert_close, random_case
from uamp.cli.main import main

PATH = uamp.Graph.from_edges([[0, 1], [1, 0], [1, 2], [2, 1]], 3)
LINEAR = uamp.GCN.from_weights([([[1, 0], [2, -1], [0, 1]], None)])
BITS = np.array([[1.0, 0, 1], [0, 0, 1], [1, 1, 0]])
OPERATOR = np.array([[3, 6**0.5, 0], [6**0.5, 2, 6**0.5], [0, 6**0.5, 3]]) / 6
WEIGHT = LINEAR.layers[0].weight


@pytest.mark.parametrize(
    ("noise", "shift", "variance"),
    [
        (uamp.UniformNoise([0.3, 0, 0.6]), 0, np.array([0.03, 0, 0.12])),
        (uamp.LaplaceNoise(0.2), 0, 0.04),
        (uamp.FlipNoise(0.1, delete=0.4), np.where(BITS, -0.4, 0.1), np.where(BITS, 0.24, 0.09)),
        (uamp.SampledNoise(lambda rng: rng.exponential(0.5, (3, 3))), 0.5, 0.25),
    ],
)
def test_a_linear_model_has_the_moments_that_the_noises_own_give(noise, shift, variance):
    mean, expected = (
        OPERATOR @ (BITS + shift) @ WEIGHT,
        OPERATOR**2 @ (variance * np.ones((3, 3))) @ WEIGHT**2,
    )
    if not isinstance(noise, uamp.SampledNoise):
        expanded = uamp.propagate(LINEAR, PATH, BITS, noise, method="ptpe", nodes=[2, 0])
        assert_close(expanded.mean, mean[[2, 0]], 1e-12)
        assert_close(expanded.variance, expected[[2, 0]], 1e-12)
        assert "as if it were Gaussian" in expanded.approximation
    for model in (LINEAR, uamp.from_function(lambda x: OPERATOR @ x @ WEIGHT, PATH)):
        sampled = uamp.propagate(model, PATH, BITS, noise, method=uamp.Sampling(draws=4000))
        assert np.linalg.norm(sampled.mean - mean) < 3 * sampled.standard_error.mean_l2
        assert_close(sampled.variance, expected, 0.1)
        assert sampled.approximation is None


def test_correlated_sampled_noise_is_right_by_default_and_refused_by_an_expansion():
    problem = LINEAR, PATH, BITS, uamp.SampledNoise(lambda rng: np.full((3, 3), rng.normal()))
    std, moments = np.abs(OPERATOR @ np.ones((3, 3)) @ WEIGHT), uamp.propagate(*problem)
    np.testing.assert_allclose(np.sqrt(moments.variance), std, rtol=0.06, atol=1e-6)
    assert uamp.explain(*problem, 1).variance == pytest.approx(std[1, 0] ** 2, rel=0.1)
    with pytest.raises(ValueError, match="ptpe would miss any correlation in SampledNoise"):
        uamp.propagate(*problem, method="ptpe")


def test_ptpe_is_close_to_plain_sampling_with_a_tenth_of_the_bits_flipped():
    case, rng = random_case(0, convolutions=2, nodes=30, degree=3), np.random.default_rng(0)
    case.features = 1.0 * (rng.random((30, 40)) < 0.2)
    case.layers[0] = rng.normal(size=(40, len(case.layers[0][1]))) / 3, case.layers[0][1]
    drawn = case.logits(np.abs(case.features - (rng.random((4000, 30, 40)) < 0.1)))
    moments = uamp.propagate(*case.arguments[:3], uamp.FlipNoise(0.1), method="ptpe")
    assert_close(moments.mean, drawn.mean(axis=0), 0.03)
    assert_close(moments.variance**0.5, drawn.std(axis=0), 0.1)


def test_missing_edges_give_the_moments_over_all_subgraphs_and_add_to_noise_on_the_features():
    mean, square = np.zeros((2, 3, 2))
    for kept in product((False, True), repeat=2):
        looped = np.eye(3) + np.diag(kept, 1) + np.diag(kept, -1)
        operator, chance = (
            looped / np.sqrt(np.outer(*[looped.sum(axis=1)] * 2)),
            np.where(kept, 0.7, 0.3).prod(),
        )
        mean += chance * operator @ BITS @ WEIGHT
        square += chance * (
            (operator @ BITS @ WEIGHT) ** 2 + 0.01 * operator**2 @ np.ones((3, 3)) @ WEIGHT**2
        )
    moments = uamp.propagate(
        LINEAR, PATH, BITS, uamp.IndependentNoise(0.1) + uamp.EdgeNoise(0.3), method="auto"
    )
    assert np.linalg.norm(moments.mean - mean) < 3 * moments.accuracy.mean * np.sqrt(moments.variance.sum())
    assert_close(moments.variance, square - mean**2, 0.15)


def test_impute_gives_each_hole_its_columns_mean_and_spread():
    table = pd.DataFrame({"a": [1, np.nan, 3, 8], "b": [2, 4, 5, 5]})
    filled, noise = uamp.impute(table)
    np.testing.assert_allclose(filled, table.fillna(table.mean()))
    np.testing.assert_allclose(noise.std, table.isna() * table.std())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: uamp.FlipNoise(1.5), "between 0 and 1"),
        (lambda: uamp.EdgeNoise(-0.1), "between 0 and 1"),
        (
            lambda: uamp.propagate(LINEAR, PATH, BITS / 2, uamp.FlipNoise(0.1)),
            "0 or 1, but node 0 has 0.5 in column 0",
        ),
        (lambda: uamp.impute([[1, np.nan], [2, np.nan]]), "column 1 .* has no values"),
        (
            lambda: uamp.propagate(LINEAR, PATH, BITS, uamp.SampledNoise(lambda rng: rng.random(3))),
            r"shape \(3, 3\), not",
        ),
        (
            lambda: uamp.certify(LINEAR, PATH, BITS, uamp.SampledNoise(lambda rng: BITS)),
            "SampledNoise has none",
        ),
        (lambda: uamp.certify(LINEAR, PATH, BITS, uamp.EdgeNoise(0.1)), "EdgeNoise can only be sampled"),
        (lambda: uamp.propagate(LINEAR, PATH, BITS, uamp.EdgeNoise(0.1), method="t1"), "can only be sampled"),
        (
            lambda: uamp.propagate(uamp.from_function(abs, PATH), PATH, BITS, uamp.EdgeNoise(0.1)),
            "cannot follow",
        ),
        (lambda: uamp.fcd(PATH, BITS, uamp.UniformNoise(1)), "not for UniformNoise"),
    ],
)
def test_what_cannot_work_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    uamp.save_model(LINEAR, "m.safetensors")
    np.save("e.npy", PATH.edges)

    def run(line, features="1,0,1\n0,0,1\n1,1,0\n"):
        Path("x.csv").write_text(features)
        main([*line.split(), "--edges", "e.npy", "--features", "x.csv", "--model", "m.safetensors"])

    return run


@pytest.mark.parametrize(
    ("flags", "noise", "options"),
    [
        ("--noise-std 0.1 --noise-kind uniform --norm 1", uamp.UniformNoise(0.1 * 3**0.5), {"norm": 1}),
        ("--noise-std 0.1 --noise-kind laplace --limits=-1,1", uamp.LaplaceNoise(0.1), {"limits": (-1, 1)}),
        (
            "--noise-flip 0,1e-6 --norm 0 --limits 0,1",
            uamp.FlipNoise(0, delete=1e-6),
            {"norm": 0, "limits": (0, 1)},
        ),
    ],
)
def test_the_flags_give_the_librarys_radii(command, flags, noise, options):
    command(f"certify {flags}")
    expected = uamp.certify(LINEAR, PATH, BITS, noise, method=uamp.Linear(**options)).radius
    assert pd.read_csv("radii.csv")["radius"].tolist() == pytest.approx(expected)


def test_the_commands_smooth_bits_and_sample_edges(command):
    command("certify --noise-flip 0.1,0.3 --method bit-smoothing --plot radii.png")
    assert set(pd.read_csv("radii.csv")["norm"]) == {"L0"}
    command("propagate --noise-edges 0.3")
    assert_close(
        np.load("moments.npz")["mean"],
        uamp.propagate(LINEAR, PATH, BITS, uamp.EdgeNoise(0.3), method="auto").mean,
    )


@pytest.mark.parametrize("hole", ["", "NA", "nan"])
def test_the_commands_take_holes_with_a_flag_and_else_name_it(command, hole):
    features = f"a,b,c\n1,0,1\n0,{hole},1\n1,2,0\n"
    with pytest.raises(SystemExit, match="--missing"):
        command("propagate --noise-std 0", features)
    command("propagate --missing", features)
    assert_close(np.load("moments.npz")["node_cov"][:, 0, 0], 2 * 4 * OPERATOR[:, 1] ** 2)
    with pytest.raises(SystemExit, match="if it is a node, write NA"):
        command("propagate --missing --out other.npz", features.replace("\n0,", "\n,,\n0,"))
