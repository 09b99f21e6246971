import re
import subprocess
import sys
import tomllib
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]


def test_the_analyses_import_neither_jax_nor_snakemake():
    probe = "import sys; from uamp import *; print(sorted({'jax', 'snakemake'} & set(sys.modules)))"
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
