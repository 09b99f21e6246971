"""After a change, the jobs that depend on it run again, and no others."""

import re

import pytest

from workflows import (
    QUICK,
    SMALL_TABLES,
    assert_same_artifacts,
    assert_tables_within,
    copy_of_checkout,
    planned_jobs,
    small,
    snakemake,
)

EXPANSIONS = {"propagate_moments", "propagate_dense"}
TRAINING = {"train_gcn", "train_sgc", "bound_test_error"}


def plan(demo, *settings, **options):
    return planned_jobs(snakemake(demo, "demo", "--dry-run", config=[*QUICK, *settings], **options))


def first_to_rerun(jobs):
    """The other jobs follow only because their inputs will be made again."""
    return {job["rule"] for job in jobs if "updated by another job" not in job["reason"]}


def test_nothing_reruns_for_another_checkout_mirror_or_device(demo, tmp_path):
    settings = ["mirror=elsewhere", "compute={device: jax-cpu, memory_gb: 3, dense_datasets: [toy]}"]
    assert plan(demo, *settings, checkout=copy_of_checkout(tmp_path / "moved")) == []


@pytest.mark.parametrize(
    ("file", "rules"),
    [
        ("src/uamp/paper/figures/main_text.py", {"plot_moments", "plot_radii", "plot_continuity"}),
        ("src/uamp/moments/expansions/updates.py", {"sample_reference", "certify_nodes", "report_model"}),
        ("src/uamp/certificates/linear/relaxation.py", {"certify_nodes", "certify_edges", "report_model"}),
        ("src/uamp/models/training/node_classifier.py", {*TRAINING, "certify_edges"}),
        ("src/uamp/cli/main.py", set()),
        ("scripts/smooth_cohen.py", {"smooth_cohen"}),
        (
            "workflow/resources/paper/radii.csv",
            {f"tabulate_{kind}" for kind in ("accuracy", "moments", "radii", "bounds")},
        ),
    ],
)
def test_an_edit_reruns_the_stages_that_use_the_file(demo, tmp_path, file, rules):
    checkout = copy_of_checkout(tmp_path / "edited")
    with (checkout / file).open("a") as edited:
        edited.write("\n")
    jobs = plan(demo, checkout=checkout)
    assert first_to_rerun(jobs) == rules
    if "expansions" in file:
        assert {job["rule"] for job in jobs} > {*EXPANSIONS, "certify_theorem1", "tabulate_moments"}


@pytest.mark.parametrize(
    ("settings", "rules"),
    [
        (
            ["certificates={delta: 0.01}"],
            {
                "certify_theorem1",
                "smooth_cohen",
                "smooth_tuned",
                "certify_nodes",
                "certify_edges",
                "report_model",
            },
        ),
        (["seed=0"], {"generate_synthetic", "generate_unseen"}),
        (["seed=1"], {"generate_synthetic", "generate_unseen", "generate_toy", "simulate_concentration"}),
        (["real_data={relative_noise: 0.1}"], {"inject_relative_noise"}),
        (["training={epochs: 200, learning_rate: 0.02}"], TRAINING),
        (
            ["moments={draws: 4096, full_covariance_limit: 2000}", "generalization={pairs: 30, draws: 100}"],
            {"sample_reference", "compare_inputs"},
        ),
    ],
    ids=["delta", "seed 0", "seed 1", "noise", "learning rate", "swapped values"],
)
def test_a_setting_reruns_only_what_depends_on_it(demo, settings, rules):
    assert first_to_rerun(plan(demo, *settings)) == {*rules, "save_config"}


@pytest.mark.parametrize(
    ("setting", "new"),
    [
        ("demo={activations: [relu], datasets: [toy, dndf, inif]}", "/inif/"),
        ("certificates={moments: [sampling, ptpe, 1d-t2-gc, t1, t2-tr]}", "theorem1-t2-tr"),
        ("seeds=2", "/repeat-1/"),
    ],
)
def test_another_dataset_method_or_seed_leaves_the_existing_artifacts_alone(demo, setting, new):
    outputs = " ".join(job.get("output", "") for job in plan(demo, setting))
    artifacts = re.findall(r"\S+\.(?:npz|safetensors)", outputs)
    assert artifacts
    assert [path for path in artifacts if new not in path] == []


def test_the_numbers_depend_neither_on_the_cores_nor_on_the_other_datasets(demo, tmp_path):
    snakemake(tmp_path, *SMALL_TABLES, "--cores", "1", config=small("dndf"))
    assert_same_artifacts(tmp_path, demo)
    assert_tables_within(tmp_path, demo)
