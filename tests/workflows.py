"""Run the workflow in a folder, and read what it planned and wrote."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy

ROOT = Path(__file__).parents[1]
QUICK = [
    "demo={activations: [relu]}",
    "training={epochs: 200, learning_rate: 1e-2}",
    "moments={draws: 2000}",
    "synthetic={unseen_graphs: 1}",
    "attacks={sampled_datasets: dndf, nodes: 20}",
    "ceilings={nodes: 3, draws: 40}",
    "generalization={pairs: 100, draws: 30}",
    "transductive={draws: 200}",
]
FEW_METHODS = ["moments={draws: 2000, methods: [ptpe, sampling]}", "certificates={moments: [ptpe]}"]
SMALL_TABLES = [f"results/demo/tables/{name}.csv" for name in ("accuracy", "moments", "radii")]


def small(datasets):
    """A part of the quick demo, which takes about half a minute for each dataset."""
    return [
        *(setting for setting in QUICK if not setting.startswith(("demo", "moments"))),
        f"demo={{activations: [relu], datasets: [{datasets}]}}",
        *FEW_METHODS,
    ]


def command(*arguments, config=(), checkout=ROOT, python=sys.executable):
    words = [python, "-m", "snakemake", "--snakefile", checkout / "Snakefile", "--cores", "2", *arguments]
    return words + (["--config", *config] if config else [])


def snakemake(folder, *arguments, succeeds=True, **options):
    result = subprocess.run(
        command(*arguments, **options),
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert (result.returncode == 0) == succeeds, result.stdout
    return result.stdout


def copy_of_checkout(folder):
    return shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "results", "tests", "docs"))


def planned_jobs(output):
    """For each job of a dry run, its `rule`, `output`, `reason`, `resources` and so on."""
    blocks = re.findall(r"^( *)(?:local)?rule (\w+):\n((?:\1    \w.*\n)+)", output, re.MULTILINE)
    return [{"rule": rule} | dict(re.findall(r"(\w+): (.*)", lines)) for _, rule, lines in blocks]


def without_times(table):
    rows = pd.read_csv(table, dtype={"seed": str})
    return rows.drop(columns=rows.filter(like="seconds").columns)


def assert_same_artifacts(folder, reference):
    """Bit for bit, for every artifact under `folder`."""
    paths = [path for path in folder.glob("results/**/*") if path.suffix in (".npz", ".safetensors")]
    assert len(paths) >= 10
    for path in paths:
        load = np.load if path.suffix == ".npz" else safetensors.numpy.load_file
        ours, expected = (dict(load(place / path.relative_to(folder))) for place in (folder, reference))
        np.testing.assert_equal(ours | {"record": ""}, expected | {"record": ""}, err_msg=str(path))


def assert_tables_within(folder, reference):
    for name in SMALL_TABLES:
        ours, expected = without_times(folder / name), without_times(reference / name)
        assert len(ours.merge(expected)) == len(ours) > 0
