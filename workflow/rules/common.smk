"""Paths, look-ups and the command line that the rules share."""

import csv
import json
import os
import sys

from snakemake.settings.types import DeploymentMethod

RESOURCES = ROOT / "workflow/resources"
MODEL = "{dataset}/gcn-{layers}-{activation}"
REFERENCE = "sampling-cv"
SAME_CALCULATION = {"1d-t1": "t1"}

DOWNLOADS = {}
with open(RESOURCES / "downloads.tsv") as file:
    for row in csv.DictReader(file, delimiter="\t"):
        DOWNLOADS.setdefault(row["dataset"], {})[Path(row["url"]).name] = row
with open(RESOURCES / "paper/accuracy.csv") as file:
    PAPER_MODELS = {(row["dataset"], row["layers"], row["activation"]): row for row in csv.DictReader(file)}

REAL = list(DOWNLOADS)
SYNTHETIC = list(config["synthetic"]["noise"])

# These go through the environment, because a change to a command or to its params would
# rerun the job, and neither a moved checkout nor another mirror changes a result.
USE_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
os.environ.update(
    UAMP_PYTHON="python" if USE_CONDA else sys.executable,
    UAMP_ROOT=str(ROOT),
    UAMP_MIRROR=config["mirror"] or "",
    UAMP_RETRIES=str(config["download_retries"]),
)


wildcard_constraints:
    dataset="|".join([*REAL, *SYNTHETIC, "toy"]),
    layers=r"\d+",
    activation="[a-z]+",
    method="[a-z0-9-]+",
    scope="tables|demo",


def run_script(name, arguments):
    """A rule's command. Snakemake's `script:` would fail on an interpreter with a space in its path."""
    environment = 'NUMBA_NUM_THREADS={threads} PJRT_NPROC={threads} PYTHONPATH="$UAMP_ROOT/src"'
    return f'{environment} "$UAMP_PYTHON" "$UAMP_ROOT/scripts/{name}.py" {arguments} > {{log:q}} 2>&1'


def flags(**settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def pinned(column):
    """A params function: the URL or checksum of one downloaded file."""
    return lambda wildcards: DOWNLOADS[wildcards.dataset][wildcards.file][column]


def downloaded_files(wildcards):
    return [f"results/{wildcards.dataset}/download/{file}" for file in DOWNLOADS[wildcards.dataset]]


def pinned_checksums(wildcards):
    return [row["sha256"] for row in DOWNLOADS[wildcards.dataset].values()]


def family(wildcards):
    """The synthetic datasets share their graph, split and initial weights, so they share their seeds."""
    return "synthetic" if wildcards.dataset in SYNTHETIC else wildcards.dataset


def training_share(wildcards):
    return config["synthetic" if wildcards.dataset in SYNTHETIC else "real_data"]["training_share"]


def training_settings(wildcards):
    training = config["training"]
    model = (wildcards.dataset, wildcards.layers, wildcards.activation)
    listed = PAPER_MODELS.get(model, training["unlisted"])
    sizes = {name: training[name] or int(listed[name]) for name in ("hidden", "epochs")}
    return flags(**sizes, learning_rate=training["learning_rate"], seed=config["seed"])


def method_settings(wildcards):
    return flags(draws=config["moments"]["draws"]) if wildcards.method == "sampling" else []


def calculations(methods):
    return [SAME_CALCULATION.get(method, method) for method in methods]


def for_each_model(pattern, **more_wildcards):
    """An input function: `pattern` for every model that the summary covers."""

    def paths(wildcards):
        demo = wildcards.scope == "demo"
        datasets = config["demo"]["datasets"] if demo else config["datasets"]
        models = config["demo" if demo else "models"]
        return expand(
            pattern, dataset=datasets, layers=models["layers"], activation=models["activations"], **more_wildcards
        )

    return paths


def resolved_config(wildcards):
    return json.dumps({key: value for key, value in config.items() if key not in ("mirror", "download_retries")})
