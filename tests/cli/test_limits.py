"""The commands for limits, risks and calibration, on a linear model whose answers have closed forms."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import uamp
from uamp.cli.main import main
from workflows import snakemake

NAMES, WEIGHT = ["a", "b", "=c"], np.array([[1.0], [-2.0]])
X = np.array([[3.0, 1], [5, 1], [9, 2]])
MEAN = np.array([[1 / 2, 6**-0.5, 0], [6**-0.5, 1 / 3, 6**-0.5], [0, 6**-0.5, 1 / 2]])  # GCN's, on a path.
VALUES, SLOPES = (MEAN @ X @ WEIGHT)[:, 0], MEAN[:, :, None] * WEIGHT[:, 0]
LENGTHS = np.linalg.norm(SLOPES, axis=(1, 2))
MODEL = "--model model.safetensors --edges edges.csv --undirected --regression"
GIVEN = f"{MODEL} --features x.csv"


def write(path, values, columns, order=(0, 1, 2)):
    Path(path).parent.mkdir(exist_ok=True, parents=True)
    pd.DataFrame(values, columns=columns).assign(node=NAMES).iloc[list(order)].to_csv(path, index=False)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    uamp.save_model(uamp.GCN.from_weights([(WEIGHT, np.zeros(1))]), "model.safetensors")
    write("x.csv", X, ["load", "wind"])
    Path("edges.csv").write_text("source,target\na,b\nb,=c\n")


def run(line):
    main([*line.split(), "--out", "out.csv"])
    return pd.read_csv("out.csv")


def write_scenarios(count=40):
    """The model is 0.1 too low at the first node, 0.2 at the second and 0.3 at the third."""
    rng = np.random.default_rng(0)
    for k in range(count):
        x = X + rng.normal(size=X.shape)
        write(f"hours/{k}/x.csv", x, ["load", "wind"], rng.permutation(3))
        write(f"hours/{k}/y.csv", MEAN @ x @ WEIGHT + [[0.1], [0.2], [0.3]], ["y"], rng.permutation(3))


@pytest.mark.parametrize(
    ("flag", "widths"),
    [("--within 0.5", 0.5), ("--within-relative 0.1", 0.1 * X), ("--within-relative w.csv", [0.1, 0] * X)],
)
def test_the_range_of_a_linear_model_is_its_slopes_times_the_widths(flag, widths):
    Path("w.csv").write_text("wind,load\n0,0.1\n")
    table, reach = run(f"range {GIVEN} {flag}"), (np.abs(SLOPES) * widths).sum(axis=(1, 2))
    assert table["node"].tolist() == ["a", "b", "'=c"]
    ends = VALUES[:, None] + np.outer(reach, [-1, -1, 0, 1, 1])
    np.testing.assert_allclose(
        table[["low", "reached_low", "value", "reached_high", "high"]], ends, atol=1e-6
    )


@pytest.mark.parametrize("text", ["node,limit\n=c,3\na,1\n", "Node;Limit\na;1,0\nb;\n=c;3,0\n"])
def test_a_file_of_limits_goes_by_name_and_may_leave_a_node_out(text):
    Path("limits.csv").write_text(text)
    expected = (VALUES - [1, -np.inf, 3]) / LENGTHS
    proved = run(f"certify {GIVEN} --noise-std 0 --below limits.csv")
    np.testing.assert_allclose(proved["radius"], expected)
    np.testing.assert_allclose(run(f"attack {GIVEN} --below limits.csv")["radius"], expected, rtol=1e-3)


def test_the_risk_of_a_linear_model_is_a_gaussian_tail(capsys):
    table = run(f"risk {GIVEN} --noise-std 0.1 --below 1.1 --confidence 0.999")
    truth = stats.norm.cdf((1.1 - VALUES) / (0.1 * LENGTHS))
    assert ((table["low"] <= truth) & (truth <= table["high"])).all()
    assert table["probability"][0] == pytest.approx(truth[0], rel=0.2)
    assert (table["probability"] > 0).all()
    assert "(2 of 3) are too small to resolve" in capsys.readouterr().out


def test_measurements_have_their_names_and_the_variance_that_they_cause():
    table = run(f"explain {GIVEN} --noise-std 0.1 --nodes b,=c")
    variances = 0.01 * (SLOPES[1:] ** 2).sum(axis=0)
    assert table.loc[0, ["source", "feature"]].tolist() == ["'=c", "wind"]
    np.testing.assert_allclose(table["removable"], np.sort(variances.ravel())[::-1])


def test_the_fewest_lines_that_break_a_limit_can_be_protected():
    # Alone, node a has the value 1.
    table = run(f"edges {GIVEN} --below 1.3 --nodes a --budget 2")
    assert table.loc[0, ["radius", "attack", "changes"]].tolist() == [0, 1, "delete a - b"]
    Path("kept.csv").write_text("b,a\n")
    assert run(f"edges {GIVEN} --below 1.3 --nodes a --budget 2 --protected kept.csv")["radius"][0] == 2
    with pytest.raises(SystemExit, match="already"):
        run(f"edges {GIVEN} --below 1.3 --candidates kept.csv")


def test_scenarios_calibrate_each_node_by_its_name():
    write_scenarios()
    main(f"calibrate {MODEL} --features hours/*/x.csv --truth hours/*/y.csv".split())
    write("x.csv", X, ["load", "wind"], (2, 0, 1))
    table = run(f"predict {GIVEN} --calibration calibration.npz").set_index("node").loc[["a", "b", "'=c"]]
    np.testing.assert_allclose(table["high"], VALUES + np.array([0.1, 0.2, 0.3]))
    Path("hours/7/y.csv").unlink()
    with pytest.raises(SystemExit, match=r"hours/\*/y.csv has none for 7"):
        main(f"calibrate {MODEL} --features hours/*/x.csv --truth hours/*/y.csv --out c.npz".split())


def test_a_multi_label_model_has_a_row_for_each_label_and_one_radius_for_all(capsys):
    model = uamp.GCN.from_weights([(np.c_[WEIGHT, -2 * WEIGHT], np.array([-1.0, 6]))])
    uamp.save_model(replace(model, multilabel=True), "model.safetensors")
    given = GIVEN.replace("--regression", "--classes hot,wet")
    main(f"propagate {given} --noise-std 0.5 --table flips.csv --plot logits.png".split())
    assert "of 6 outputs" in capsys.readouterr().out
    distances = np.abs(VALUES[:, None] - [1, 3]) / LENGTHS[:, None]
    flips = pd.read_csv("flips.csv")
    assert flips["output"].tolist() == ["hot", "wet"] * 3
    np.testing.assert_allclose(flips["flip_probability"], stats.norm.sf(distances / 0.5).ravel())
    np.testing.assert_allclose(run(f"certify {given} --noise-std 0")["radius"], distances.min(axis=1))
    assert run(f"attack {given}")["output"].tolist() == ["hot", "wet", "wet"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("range --within=-1", "--within must"),
        ("risk --noise-std 1 --below 2 --above 1", "--below"),
        ("risk --noise-std 1", "--below"),
        ("risk --noise-std 1 --below 0,95", "decimals with a point"),
        ("attack --below x.csv", "2 columns of values"),
        ("attack --below out.csv", "would overwrite"),
    ],
)
def test_a_mistake_is_named(line, message):
    with pytest.raises(SystemExit, match=message):
        run(f"{line} {GIVEN}")


@pytest.mark.slow
def test_the_workflow_answers_what_an_entry_has_the_keys_for(tmp_path):
    write_scenarios()
    entry = {"model": "model.safetensors", "edges": "edges.csv", "features": "x.csv", "undirected": True}
    entry |= {"regression": True, "noise_std": 0, "below": 1, "within": 0.5}
    entry["calibration"] = {"features": "hours/*/x.csv", "truth": "hours/*/y.csv"}
    Path("own.json").write_text(json.dumps({"own_models": {"grid": entry}}))
    snakemake(tmp_path, "own_models", "--configfile", "own.json")
    found = {path.stem: pd.read_csv(path) for path in Path("results/own_models/grid").glob("*.csv")}
    assert found.keys() == {"nodes", "radii", "ranges", "risks", "measurements", "predictions"}
    np.testing.assert_allclose(found["radii"]["radius"], (VALUES - 1) / LENGTHS)
    np.testing.assert_allclose(found["ranges"]["low"], VALUES - np.abs(SLOPES).sum(axis=(1, 2)) / 2)
    np.testing.assert_allclose(found["predictions"]["high"], VALUES + np.array([0.1, 0.2, 0.3]))
