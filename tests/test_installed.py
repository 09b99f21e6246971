"""The package works away from the checkout, with nothing but the dependencies that it declares."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest

from exports import EXPORTS, export
from reports import Page
from workflows import small

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def call(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert result.returncode == 0, result.stdout[-5000:]
    return result.stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The `bin` of a new environment with the wheel, and its dependencies at their locked versions."""
    folder = tmp_path_factory.mktemp("installed")
    pins = re.findall(r"^[\w-]+==\S+", (ROOT / "requirements.lock").read_text(), re.MULTILINE)
    (folder / "pins.txt").write_text("\n".join(pins))
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    call(sys.executable, "-m", "venv", folder / "venv")
    install = folder / "venv/bin/pip", "install", "--no-compile", "--constraint", folder / "pins.txt"
    call(*install, *folder.glob("*.whl"))
    return folder / "venv/bin"


def assert_certifies(uamp, folder):
    shutil.copytree(EXPORTS / "plain", folder, dirs_exist_ok=True)
    flags = "--edges edges.csv --features features.csv --model model.safetensors"
    call(uamp, "certify", *flags.split(), "--noise-std", "0.1", "--plot", "radii.png", cwd=folder)
    table = pd.read_csv(folder / "radii.csv")
    assert table["label"].tolist() == export("plain")[2].argmax(axis=1).tolist()
    assert table["radius"].median() > 0


def assert_reports_and_runs_the_demo(uamp, folder):
    call(uamp, "report", "--example", cwd=folder)
    assert "predictions are proved" in Page(folder / "report.html").text("#summary")
    output = call(uamp, "reproduce", "demo", "--cores", "2", "--config", *small("toy"), cwd=folder)
    assert "uamp/_workflow/profiles/default" in output
    assert len(output.splitlines()) < 40
    named = re.findall(r"^  (results/\S+)", output, re.MULTILINE)
    assert [(folder / path).exists() for path in named] == [True] * 3
    assert len(pd.read_csv(folder / "results/demo/tables/certificates.csv")) == 6


def test_the_wheel_certifies_reports_and_reproduces_the_demo(programs, tmp_path):
    assert_certifies(programs / "uamp", tmp_path)
    assert_reports_and_runs_the_demo(programs / "uamp", tmp_path)


def test_an_install_from_a_git_url_has_the_files_of_the_wheel_and_plans_the_demo(programs, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git clone")
    call(programs / "pip", "install", "--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}")
    (wheel,), (package,) = programs.parents[1].glob("*.whl"), programs.parent.glob("lib/*/site-packages/uamp")
    files = {name for name in ZipFile(wheel).namelist() if name.startswith("uamp/")}
    assert len(files) > 300
    assert [name for name in files if not (package.parent / name).exists()] == []
    assert "certify_nodes" in call(programs / "uamp", "reproduce", "demo", "--dry-run", cwd=tmp_path)
