import re
import subprocess
import sys
import tomllib
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]


def test_the_analyses_of_node_classifiers_import_neither_jax_nor_snakemake():
    # The classifiers of whole graphs are Equinox modules.
    stub = (ROOT / "src/uamp/__init__.pyi").read_text().splitlines()
    names = [line.split()[-1] for line in stub if "graph_level" not in line and "model_classes" not in line]
    assert {"propagate", "certify", "attack", "train", "load_model"} < set(names)
    probe = (
        f"from uamp import {','.join(names)}\nimport sys; print([*{{'jax', 'snakemake'}} & set(sys.modules)])"
    )
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "[]\n"


def test_the_conda_environment_has_the_librarys_dependencies_at_their_locked_versions():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    locked = dict(re.findall(r"^([\w-]+)==(\S+)", (ROOT / "requirements.lock").read_text(), re.MULTILINE))
    listed = yaml.safe_load((ROOT / "envs/cpu.yaml").read_text())["dependencies"][-1]["pip"]
    names = [item.split(">=")[0] for item in needed]
    only_for_the_snakefile = {"jsonschema", "pyyaml", "snakemake[reports]"}
    assert listed == [f"{name}=={locked[name]}" for name in names if name not in only_for_the_snakefile]
    on_gpu = yaml.safe_load((ROOT / "envs/gpu.yaml").read_text())["dependencies"][-1]["pip"]
    assert on_gpu == [item.replace("jax==", "jax[cuda12]==") for item in listed]
