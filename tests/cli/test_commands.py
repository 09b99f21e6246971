import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uamp
from exports import EXPORTS, export
from reports import Page
from uamp._util import progress
from uamp.certificates.certification import METHODS as CERTIFICATES
from uamp.cli.main import main
from uamp.cli.outputs import check_outputs
from uamp.cli.parser import parse
from uamp.moments.covariance.plan import Plan
from uamp.moments.propagation import METHODS

DATA = "--edges edges.csv --features features.csv"
PLAIN = f"{DATA} --model model.safetensors --noise-std 0.3"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command among the files of an export. It may replace its default output."""
    monkeypatch.chdir(tmp_path)

    def command(line, case="plain"):
        if case and not Path("logits.csv").exists():
            shutil.copytree(EXPORTS / case, tmp_path, dirs_exist_ok=True)
        options = parse(words := shlex.split(line))
        replaces = "default_out" in options and not options.out and Path(options.default_out).exists()
        main([*words, "--out", options.default_out] if replaces else words)
        return capsys.readouterr()

    return command


def library_arguments():
    graph, features, _ = export("plain")
    model = uamp.load_model(EXPORTS / "plain/model.safetensors")
    return model, graph, features, uamp.IndependentNoise(0.3)


@pytest.mark.parametrize("name", sorted(path.name for path in EXPORTS.iterdir()))
def test_a_stored_models_noiseless_means_are_pytorch_geometrics_logits(run, name):
    run(f"propagate {DATA} --model model.safetensors --noise-std 0", name)
    np.testing.assert_allclose(np.load("moments.npz")["mean"], export(name)[2], atol=1e-4, rtol=0)


def test_the_plot_orders_nodes_that_never_flip_by_their_lead(run, monkeypatch):
    leads = 10.0 + np.random.default_rng(0).permutation(30)
    np.savez("apart.npz", edges=[[0, 0]], features=np.c_[leads, 0 * leads])
    uamp.save_model(uamp.GCN.from_weights([(np.eye(2), None)]), "same.safetensors")
    figures = []
    monkeypatch.setattr("uamp.reporting.canvas.save_picture", lambda figure, _: figures.append(figure))
    files = "--edges apart.npz --features apart.npz --model same.safetensors"
    run(f"propagate {files} --noise-std 0.1 --plot p.png", case=None)
    shown = leads[[int(label.get_text()) for label in figures[0].axes[0].get_xticklabels()]]
    assert (shown[0], shown[-1]) == (10, 39)
    assert (np.diff(shown) > 0).all()


def test_propagate_writes_the_librarys_moments_a_table_and_a_plot(run):
    out, _ = run(f"propagate {PLAIN} --nodes 7,2 5 2 --out new/m.npz --table t.csv --plot p.svg")
    stored, expected = np.load("new/m.npz"), uamp.propagate(*library_arguments(), nodes=[7, 2, 5])
    for name in ("mean", "node_cov", "mean_error", "std_error"):
        np.testing.assert_allclose(stored[name], getattr(expected, name))
    assert stored["names"].tolist() == ["7", "2", "5"]
    assert (stored["method"], json.loads(str(stored["record"]))["format_version"]) == (expected.method, 1)
    table = pd.read_csv("t.csv")
    assert table[["node", "moments"]].to_numpy().tolist() == [[n, "antithetic-cv"] for n in (7, 2, 5)]
    np.testing.assert_allclose(table["moments_error"], expected.relative_error)
    assert "Logits by antithetic-cv, noise std 0.3" in Path("p.svg").read_text()
    assert expected.error_in_words() in out
    assert "convolution 5 -> 8, relu" in out


@pytest.mark.parametrize(
    ("flags", "method", "claim"),
    [
        ("", "linear", "linear (proof), delta 0.01, L2 norm"),
        ("--norm INF", uamp.Linear(norm=np.inf), "linear (proof), delta 0.01, Linf norm"),
        (
            "--method theorem1 --moments t1",
            uamp.Theorem1(moments="t1"),
            "theorem1 (estimate), delta 0.01, L2 norm",
        ),
    ],
)
def test_certify_writes_the_librarys_radii_unrounded_and_every_output_names_its_claim(
    run, flags, method, claim
):
    out, _ = run(f"certify {PLAIN.replace('0.3', '0.03')} --delta 0.01 --plot p.svg {flags}")
    expected = uamp.certify(*library_arguments()[:3], uamp.IndependentNoise(0.03), method=method, delta=0.01)
    table = pd.read_csv("radii.csv", float_precision="round_trip")
    assert list(table.columns[:3]) == ["node", "label", "radius"]
    assert table["label"].tolist() == export("plain")[2].argmax(axis=1).tolist()
    assert table["radius"].tolist() == expected.radius.tolist()
    assert expected.radius.any()
    assert {f"{r.method} ({r.guarantee}), delta {r.delta}, {r.norm} norm" for r in table.itertuples()} == {
        claim
    }
    assert claim in out
    assert claim in Path("p.svg").read_text()


def test_a_missed_requirement_exits_with_3_after_the_table_is_written(run, capsys):
    radii = np.sort(uamp.certify(*library_arguments()[:3], uamp.IndependentNoise(0.03)).radius)
    size, line = (radii[17] + radii[18]) / 2, f"certify {PLAIN.replace('0.3', '0.03')}"
    assert "passed:      25.0% (6 of 24)" in run(f"{line} --require 0.25 --at-radius {size}").out
    assert "at radius:   25.0% (6 of 24)" in run(f"{line} --at-radius {size}").out
    assert f"({np.count_nonzero(radii)} of 24) of the nodes reach 0," in run(f"{line} --require 0").out
    with pytest.raises(SystemExit) as stop:
        run(f"{line} --require 0.26 --at-radius {size} --out kept.csv")
    assert (stop.value.code, len(pd.read_csv("kept.csv"))) == (3, 24)
    assert "only 25.0% (6 of 24)" in capsys.readouterr().err


@pytest.mark.parametrize("flags", ["--require 80", "--require 80%", "--at-radius nan", "--at-radius=-1"])
def test_a_requirement_that_is_no_share_or_no_radius_is_a_wrong_flag(run, flags):
    with pytest.raises(SystemExit) as stop:
        run(f"certify {PLAIN} {flags}")
    assert stop.value.code == 2


def test_an_estimate_meets_no_requirement(run):
    with pytest.raises(SystemExit, match="theorem1 gives estimates"):
        run(f"certify {PLAIN} --method theorem1 --require 0")


def test_certified_accuracy_counts_the_labelled_nodes_that_are_right_and_certified(run):
    predicted = export("plain")[2].argmax(axis=1)
    labels = np.concatenate([predicted[:12], (predicted[12:20] + 1) % 3, [-1] * 4])
    np.savetxt("labels.csv", labels)
    out, _ = run(f"certify {PLAIN} --labels labels.csv")
    radii = uamp.certify(*library_arguments()).radius[:12]
    assert "60.0% (12 of 20) without noise" in out
    shown = re.findall(r"([\d.]+)% at ([\d.]+)", out)
    assert len(shown) == 4
    assert [float(share) for share, _ in shown] == [5 * np.sum(radii > float(size)) for _, size in shown]


def test_names_come_back_as_typed_and_formulas_stay_text_from_training_to_radii(run):
    names = ["=1+1", "@home", "-1e5", "-5", "007", "$x^$", "东京", *(f"Node {i}" for i in range(13))]
    side = np.arange(20) % 2
    features = np.random.default_rng(0).normal(size=(20, 2)) + 3 * side[:, None] * [1, -1]
    nodes = pd.DataFrame({"id": names, "a": features[:, 0], "b": features[:, 1]})
    nodes.assign(label=np.array(["=no", "yes"])[side]).to_csv("features.csv", index=False)
    pd.DataFrame({"from": names[:-2], "to": names[2:]}).to_csv("edges.csv", index=False)
    out, err = run(f"train {DATA} --labels features.csv --test-nodes test.csv", case=None)
    assert "add --undirected" in err
    assert "100.0% (16 of 16) on the training nodes, 100.0% (4 of 4) on the held-out" in out
    nodes[["b", "id", "a"]].to_csv("turned.csv", index=False)
    given = "--edges edges.csv --features turned.csv --model model.safetensors --noise-relative 0.1"
    run(f"certify {given}", case=None)
    table = pd.read_csv("radii.csv", dtype=str)
    assert table["node"].tolist() == ["'=1+1", "'@home", "'-1e5", *names[3:]]
    assert table["label"].tolist() == ["'=no", "yes"] * 10
    run(f"propagate {given} --nodes radii.csv --plot p.png", case=None)
    assert np.load("moments.npz")["names"].tolist() == names
    run(f"certify {given} --nodes test.csv", case=None)
    assert len(pd.read_csv("radii.csv")) == 4


@pytest.mark.parametrize(("name", "warns"), [("plain", False), ("twelve_layers", True)])
def test_the_sampling_check_warns_on_a_deep_model_only(run, name, warns):
    _, err = run(f"propagate {PLAIN} --method ptpe", name)
    assert ("far off" in err and "use --method auto" in err) == warns


def test_certify_names_its_own_flag_if_an_expansion_does_not_fit_in_memory(run, monkeypatch):
    monkeypatch.setattr(Plan, "_peak_bytes", lambda *_: 1e15)
    with pytest.raises(SystemExit, match="with --nodes, or use --moments sampling"):
        run(f"certify {PLAIN} --moments ptpe")


def test_a_model_with_one_output_is_a_binary_classifier_or_else_a_regression(run):
    uamp.save_model(uamp.GCN.from_weights([(np.ones((5, 1)), None)]), "one.safetensors")
    given = f"{DATA} --model one.safetensors --noise-std 0.1"
    run(f"propagate {given} --plot p.pdf")
    mean, variance = (np.load("moments.npz")[name].ravel() for name in ("mean", "node_cov"))
    run(f"certify {given} --classes no,yes")
    assert pd.read_csv("radii.csv")["label"].tolist() == np.where(mean > 0, "yes", "no").tolist()
    run(f"propagate {given} --regression --table values.csv --plot p.pdf")
    assert pd.read_csv("values.csv")["high"].tolist() == pytest.approx(mean + 1.959964 * np.sqrt(variance))
    with pytest.raises(SystemExit, match="a regression has no labels"):
        run(f"certify {given} --regression")


def test_propagate_with_a_tolerance_meets_it_and_says_how(run):
    out, _ = run(f"propagate {PLAIN} --tolerance 0.003 --seed 4")
    stored = np.load("moments.npz")
    expected = uamp.propagate(*library_arguments(), method=uamp.Automatic(tolerance=0.003, seed=4))
    np.testing.assert_allclose(stored["node_cov"], expected.node_cov, rtol=1e-4)
    assert stored["accuracy"][0] <= 0.003
    assert f"antithetic-cv, {expected.draws:,} draws, seed 4, standard deviations off by about" in out


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_in_a_terminal_only(run, monkeypatch, terminal):
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    np.savetxt("labels.csv", np.arange(24) % 2)
    err = run(f"certify {PLAIN} --moments ptpe").err + run(f"train {DATA} --labels labels.csv --epochs 3").err
    assert [f"{work}:" in err for work in ("propagating", "sampling", "certifying", "training")] == [
        terminal
    ] * 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"certify {PLAIN} --edges lost.csv", "there is no edges file lost.csv"),
        (f"certify {PLAIN} --features logits.csv", "3 columns of features .* but the model takes 5"),
        (f"certify {PLAIN} --noise-std 0,1", "neither a number"),
        (f"certify {PLAIN} --noise-std -1", "zero or positive"),
        (f"certify {PLAIN} --noise-std 1e200", "overflow"),
        (f"certify {PLAIN} --delta 5", "between 0 and 1"),
        (f"certify {PLAIN} --nodes 3,24", "--nodes has '24', which is neither a node nor a file"),
        (f"certify {PLAIN} --classes a,b", "--classes has 2 names"),
        (f"certify {PLAIN} --method theorem1 --norm inf", "--norm inf needs --method linear"),
        (f"certify {PLAIN} --out ./features.csv", "would overwrite the file of --features"),
        (f"certify {PLAIN} --out edges.csv/radii.csv", "not a place where a file can be written"),
        (f"certify {PLAIN} --plot radii.txt", "must end in .png"),
        (f"propagate {PLAIN} --method t3", "unknown moment method 't3'"),
        (f"propagate {PLAIN} --method ptpe --tolerance 0.1", "--tolerance is for auto"),
        (f"propagate {PLAIN} --tolerance 2", "--tolerance must be"),
        (f"propagate {PLAIN} --draws 50", "--draws is for sampling"),
        (f"train {DATA} --labels logits.csv --out m.safetensors", "needs a column 'label'"),
        (f"train {DATA} --labels logits.csv --test-share 1", "--test-share must be"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(run, line, message):
    with pytest.raises(SystemExit, match=f"^error: [^\n]*{message}[^\n]*$"):
        run(line)
    assert {path.name for path in Path().iterdir()} == {path.name for path in (EXPORTS / "plain").iterdir()}


@pytest.mark.parametrize(
    ("words", "status"),
    [("certify --edges e", 2), (f"certify {PLAIN} --dleta 1", 2), (f"certify {PLAIN}", 1)],
)
def test_the_process_ends_with_one_line_and_a_status(tmp_path, words, status):
    result = subprocess.run([sys.executable, "-m", "uamp", *words.split()], cwd=tmp_path, capture_output=True)
    assert (result.returncode, result.stderr.count(b"\n"), result.stderr[:7]) == (status, 1, b"error: ")


def test_help_lists_every_choice_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "uamp", "certify", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert [name for name in [*METHODS, *CERTIFICATES, "examples:"] if name not in result.stdout] == []
    assert "uamp.cli.parser" in result.stderr
    assert not re.search("numpy|jax|pandas|snakemake", result.stderr)


def test_attack_writes_a_perturbation_that_flips_the_label_and_with_noise_the_ceiling(run):
    flags, (model, graph, features, _) = PLAIN.removesuffix(" --noise-std 0.3"), library_arguments()
    out, _ = run(f"attack {flags} --norm inf --nodes 3 --classes a,b,=c --perturbation change.npy")
    row, change, classes = pd.read_csv("attack.csv").iloc[0], np.load("change.npy"), ["a", "b", "'=c"]
    assert classes[model(graph, features + change)[3].argmax()] == row["new_label"] != row["label"]
    assert np.abs(change).max() == pytest.approx(row["radius"])
    assert "without noise, Linf norm" in out
    run(f"attack {flags} --norm inf --nodes 3 --noise-std 0.01 --draws 100")
    noisy = pd.read_csv("attack.csv").iloc[0]
    assert noisy["low"] <= noisy["radius"] <= noisy["high"] < row["radius"]
    with pytest.raises(SystemExit, match="--perturbation needs one node"):
        run(f"attack {flags} --perturbation change.npy")


def test_smooth_writes_the_librarys_votes_and_radii(run):
    flags = PLAIN.removesuffix(" --noise-std 0.3")
    out, _ = run(f"smooth {flags} --sigma 2 --draws 300 --seed 3 --plot radii.svg")
    table, expected = (
        pd.read_csv("smoothed.csv"),
        uamp.smooth(*library_arguments()[:3], sigma=2, draws=300, seed=3),
    )
    assert table["label"].fillna(-1).tolist() == expected.label.tolist()
    assert table["model_label"].tolist() == export("plain")[2].argmax(axis=1).tolist()
    np.testing.assert_allclose(table["radius"], expected.radius)
    assert "cohen (statistical)" in out
    with pytest.raises(SystemExit, match="give one of --sigma, --noise-flip and --noise-edges"):
        run(f"smooth {flags}")


def test_report_takes_the_files_or_needs_none(run):
    run(f"report {PLAIN} --classes a,b,c --delta 0.1")
    page = Page(Path("report.html"))
    assert page.column("label") == ["abc"[k] for k in export("plain")[2].argmax(axis=1)]
    assert "at least 90%" in page.text("#summary")
    assert "first.html" in run("report --example --out first.html").out
    assert Page(Path("first.html")).charts["features"][0][0] in ("wind", "humidity")  # The noisiest by far.
    for line in ("report", f"report --example {PLAIN}"):
        with pytest.raises(SystemExit, match="2"):
            run(line)


@pytest.mark.parametrize(
    ("command", "default"),
    [
        (f"train {DATA} --labels labels.csv", "model.safetensors"),
        (f"report {PLAIN}", "report.html"),
        (f"propagate {PLAIN}", "moments.npz"),
        (f"certify {PLAIN}", "radii.csv"),
        (f"attack {PLAIN}", "attack.csv"),
        (f"smooth {PLAIN}", "smoothed.csv"),
    ],
)
def test_no_output_replaces_a_file_that_is_unnamed_or_read_only(run, command, default):
    (file := Path(default)).write_text("mine")
    with pytest.raises(SystemExit, match=f"{default} exists: give --out {default} to replace it"):
        main(command.split())
    file.chmod(0o444)
    with pytest.raises(SystemExit, match=f"--out {default} is read-only"):
        run(f"{command} --out {default}", case=None)
    assert file.read_text() == "mine"


def test_the_example_takes_the_next_free_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("report.html", "report-2.html", "report-3.html"):
        check_outputs(options := parse(["report", "--example"]), out=[".html"])
        assert options.out == Path(name)
        options.out.touch()
