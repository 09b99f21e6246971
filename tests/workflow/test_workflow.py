import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uamp
from uamp.io.models.files import read_model
from uamp.io.stored_data import load_dataset, load_noise
from workflows import FEW_METHODS, QUICK, ROOT, copy_of_checkout, snakemake

PAPER = ROOT / "workflow/resources/paper"
TABLES = ["accuracy", "moments", "radii", "bounds"]


def assert_filled(table):
    """An SGC has no width and no activation. Every other cell has a value."""
    results = table.drop(columns=["hidden", "activation"], errors="ignore")
    assert results.notna().all(axis=None)
    assert np.isfinite(results.select_dtypes("number")).all(axis=None)


@pytest.mark.parametrize(("name", "rows"), [("accuracy", 4), ("moments", 14), ("radii", 16), ("bounds", 4)])
def test_the_demo_writes_full_tables_with_the_papers_columns_and_spellings(demo, name, rows):
    table, paper = pd.read_csv(demo / f"results/demo/tables/{name}.csv"), pd.read_csv(PAPER / f"{name}.csv")
    assert len(table) == rows
    assert list(table.columns[: paper.shape[1]]) == list(paper.columns)
    assert_filled(table)
    assert set(table.get("method", [])) == set(paper.get("method", []))


def test_the_demos_models_learn_and_ptpe_beats_the_first_order_method(demo):
    accuracy = pd.read_csv(demo / "results/demo/tables/accuracy.csv")
    assert (accuracy["test_accuracy"] > accuracy["chance"] + 0.2).all()
    w2 = pd.read_csv(demo / "results/demo/tables/moments.csv").pivot(
        index="dataset", columns="method", values="w2"
    )
    assert (w2["PTPE"] < w2["T1"]).all()


def test_the_workflows_corrected_radii_are_the_librarys(demo):
    folder = demo / "results/dndf"
    data, model = (
        load_dataset(folder / "dataset.npz"),
        uamp.load_model(folder / "gcn-2-relu/model.safetensors"),
    )
    certificate = uamp.certify(
        model,
        data.graph,
        data.features,
        load_noise(folder / "noise.npz"),
        method=uamp.Theorem1(moments="ptpe"),
    )
    radii = certificate.radius[certificate.label == data.labels]
    table = pd.read_csv(demo / "results/demo/tables/radii.csv").set_index(["dataset", "method", "variant"])
    row = table.loc["dndf", "PTPE", "corrected"]
    expected = [np.mean(radii > 0), radii[radii > 0].mean()]
    assert [row["certified_thm1"], row["radius_thm1"]] == pytest.approx(expected, rel=1e-5)


def test_all_certificates_and_the_attack_cover_the_same_test_nodes(demo):
    table = pd.read_csv(demo / "results/demo/tables/certificates.csv")
    assert_filled(table)
    assert (
        table["method"].tolist()
        == ["theorem1", "node-lipschitz", "linear", "cohen", "cohen-tuned", "attack"] * 2
    )
    training = np.load(demo / "results/toy/split.npz")["training"]
    assert table["test_nodes"].tolist() == [np.sum(~training)] * 6 + [20] * 6
    sampled = np.load(demo / "results/dndf/test-nodes.npz")["nodes"]
    assert not np.load(demo / "results/dndf/split.npz")["training"][sampled].any()
    radius = table.pivot(index="dataset", columns="method", values="mean_radius")
    assert radius.eval(
        "0 < theorem1 < `node-lipschitz` and theorem1 < linear < attack and cohen < `cohen-tuned`"
    ).all()


def test_the_workflow_fails_if_a_proved_radius_exceeds_an_attack(demo, tmp_path):
    shutil.copytree(demo / "results", tmp_path / "results")
    path = tmp_path / "results/toy/gcn-2-relu/radii/attack.npz"
    stored = dict(np.load(path))
    np.savez(path, **stored | {"radius": stored["radius"] / 100})
    table = "results/demo/tables/certificates.csv"
    assert "unsound certificate" in snakemake(tmp_path, table, config=QUICK, succeeds=False)
    assert not (tmp_path / table).exists()


def test_the_corrected_bounds_keep_their_order(demo):
    for name in ("bounds", "bounds-activated"):
        rows = pd.read_csv(demo / f"results/demo/tables/{name}.csv").query("variant == 'corrected'")
        assert len(rows) == 2
        assert rows.eval("0 < risk_gap <= lhs <= M <= rhs and largest_ratio <= C_L").all()
    errors = pd.read_csv(demo / "results/demo/tables/transductive.csv")
    assert errors.eval("better_test_error < better_bound < 1").tolist() == [True, True]


def test_the_demo_writes_its_datasets_tables_figures_and_comparison(demo):
    folder = demo / "results/demo"
    assert sorted(path.stem for path in folder.glob("tables/paper/*.tex")) == [
        f"table-{n:02}" for n in (4, 5, 8, 11, 12)
    ]
    pictures = list(folder.glob("**/*.png"))
    pictures.remove(folder / "figures/certified-accuracy-overview.png")  # An excerpt, for the results page.
    assert len(pictures) == 2 * 3 + 4 + 3
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in pictures)
    assert [len(pd.read_csv(folder / f"comparison/{name}.csv")) for name in TABLES] == [2, 7, 4, 1]


def test_the_report_is_one_captioned_page_that_loads_nothing_from_elsewhere(demo):
    snakemake(demo, "demo", "--report", "report.html", config=QUICK)
    page = (demo / "report.html").read_text()
    assert "Figure 2 on dndf" in page
    assert page.count("data:image/png") >= 10
    assert not re.search(r"<(script|link|img)[^>]*(src|href)=.?(https?:)?//", page)


def test_the_papers_seed_covers_its_datasets_and_leaves_the_others_at_seed_0(demo):
    accuracy = pd.read_csv(demo / "results/demo/tables/accuracy.csv")
    assert set(zip(accuracy["dataset"], accuracy["seed"], strict=True)) == {("toy", "0"), ("dndf", "paper")}
    bounds = pd.read_csv(demo / "results/demo/comparison/bounds.csv")
    assert bounds["chi"].tolist() == bounds["chi_paper"].tolist() == [185]


def test_the_error_bounds_do_not_use_the_split_on_which_the_paper_chose_its_epochs(demo):
    row = pd.read_csv(demo / "results/demo/tables/transductive.csv").set_index("dataset")
    tested = {name: np.sum(~np.load(demo / f"results/{name}/split.npz")["training"]) for name in row.index}
    assert (row["test_nodes"] == pd.Series(tested)).to_dict() == {"toy": True, "dndf": False}


def test_a_repeat_is_the_run_at_the_next_seed(demo, tmp_path):
    names = ["results/dndf/repeat-1/split.npz", "results/dndf/repeat-2/split.npz"]
    snakemake(tmp_path, names[1], config=QUICK)
    snakemake(tmp_path, names[0], config=[*QUICK, "seed=1"])
    paths = [demo / "results/dndf/split.npz", *(tmp_path / name for name in names)]
    first, one_after_1, two_after_0 = (np.load(path)["training"] for path in paths)
    assert np.array_equal(one_after_1, two_after_0)
    assert not np.array_equal(first, two_after_0)


@pytest.mark.slow
def test_a_full_run_plans_every_table_and_figure_and_five_seeds_on_the_small_graphs(tmp_path):
    plan = snakemake(tmp_path, "--dry-run")
    tables = set(map(int, re.findall(r"table-(\d+)\.tex", plan)))
    assert tables == {1, 2, *range(4, 30)}
    assert len(set(re.findall(r"figures/\w+/figure-\d\.pdf", plan))) == 30
    repeated = set(re.findall(r"results/(\w+)/repeat-(\d)/gcn-3-tanh/model", plan))
    small = ["synthetic", "inif", "indf", "dndf", "cornell", "wisconsin", "texas"]
    assert repeated == {(dataset, index) for dataset in small for index in "1234"}
    assert not re.search(r"repeat-\d/[\w-]+/moments", plan)


def test_every_job_leaves_a_log_and_a_benchmark(demo):
    logs, benchmarks = (
        {
            path.relative_to(demo / "results" / folder).with_suffix("")
            for path in demo.glob(f"results/{folder}/**/*.*")
        }
        for folder in ("logs", "benchmarks")
    )
    assert Path("propagate_moments/toy/gcn-2-relu/ptpe") in logs
    assert logs == benchmarks


def test_the_resolved_settings_are_saved_with_their_types(demo):
    training = json.loads((demo / "results/demo/tables/config.json").read_text())["training"]
    assert (training["epochs"], training["learning_rate"], training["hidden"]) == (200, 0.01, None)


@pytest.mark.slow
def test_it_runs_with_spaces_in_the_paths_of_the_checkout_and_the_interpreter(tmp_path):
    checkout = copy_of_checkout(tmp_path / "my checkout")
    (checkout / "my python").symlink_to(sys.prefix)
    python = checkout / "my python" / Path(sys.executable).relative_to(sys.prefix)
    snakemake(checkout, "results/inif/noise.npz", checkout=checkout, python=python)
    assert load_noise(checkout / "results/inif/noise.npz").std == 0.25


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("datasets=[cora,pubmed]", "setting datasets: 'pubmed' is not one of"),
        ("moments={methods: [t3]}", "setting moments.methods: 't3' is not one of"),
        ("seed=papers", "setting seed: 'papers' does not match"),
        ("seed=-1", "setting seed: -1 is less than"),
        ("dataset=cora", "unknown setting dataset: choose from seed, seeds"),
        ("training={epoch: 5}", "unknown setting training.epoch"),
        (
            "real_data={relative_noise: -0.1}",
            "setting real_data.relative_noise: -0.1 is less than or equal to",
        ),
        ("certificates={delta: nan}", "setting certificates.delta: 'nan' is not of type 'number'"),
    ],
)
def test_a_bad_setting_is_refused_by_name_before_any_job(tmp_path, setting, message):
    output = snakemake(tmp_path, "--dry-run", config=[setting], succeeds=False)
    assert message in output
    assert "Traceback" not in output
    assert not (tmp_path / "results").exists()


@pytest.mark.slow
def test_a_real_graph_goes_from_download_to_the_snapshot(tmp_path, mirror):
    narrow = ["datasets=cornell", "models={layers: 2, activations: relu}", "accuracy_seeds={count: 2}"]
    snakemake(tmp_path, "snapshot", config=[f"mirror={mirror}", *narrow, *QUICK[-3:], *FEW_METHODS])
    accuracy, moments, radii, bounds = (pd.read_csv(tmp_path / f"docs/results/{name}.csv") for name in TABLES)
    for table in (accuracy, moments, radii, bounds):
        assert_filled(table)
    assert accuracy[["table", "epochs", "seeds"]].to_numpy().tolist() == [
        [13, 4000, 1],
        [13, 4000, 1],
        [14, 500, 1],
    ]
    assert pd.read_csv(tmp_path / "results/tables/seeds/accuracy.csv")["seed"].tolist() == ["paper", "1"] * 3
    compared = pd.read_csv(tmp_path / "docs/results/bounds-vs-paper.csv").iloc[0]
    assert (compared["protocol"], compared["chi"]) == ("no edges (our inference)", 38)
    assert compared["M"] == pytest.approx(compared["M_paper"], rel=0.03)
    assert [set(table["table"]) for table in (moments, radii, bounds)] == [{15}, {22}, {29}]
    page = (tmp_path / "docs/results/README.md").read_text()
    assert "snapshot --config mirror=DIR datasets=cornell" in page
    links = re.findall(r"\]\((\w[\w.-]+)\)", page)
    assert {*links, "README.md"} == {path.name for path in (tmp_path / "docs/results").iterdir()}
    # The paper's 0.1845 lies just below the most that smoothing can give at the right noise level.
    assert 0.1845 < 3.43 * radii["sigma"][0] < 0.1845 * 1.05


@pytest.mark.thorough
def test_relu_accuracy_on_cora_and_citeseer_is_within_0_015_of_the_papers(tmp_path, mirror):
    paper = pd.read_csv(PAPER / "accuracy.csv").query(
        "activation == 'relu' and dataset in ['cora', 'citeseer']"
    )
    models = [f"results/{row.dataset}/gcn-{row.layers}-relu/model.safetensors" for row in paper.itertuples()]
    snakemake(tmp_path, *models, config=[f"mirror={mirror}"])
    ours = [read_model(tmp_path / path)[1]["accuracies"]["test_accuracy"] for path in models]
    assert len(ours) == 4
    assert ours == pytest.approx(paper["test_accuracy"].tolist(), abs=0.015)


@pytest.mark.thorough
def test_the_search_finds_the_stored_signs_of_texas_again(tmp_path, mirror):
    snakemake(tmp_path, "signs", config=[f"mirror={mirror}", "datasets=texas"])
    found, stored = (
        set(pd.read_csv(path).query("dataset == 'texas' and accepted")["signs"])
        for path in (tmp_path / "results/texas/signs.csv", PAPER / "signs.csv")
    )
    assert found == stored == {"-+++-"}
