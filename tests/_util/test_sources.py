import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from uamp._util.sources import PACKAGE, with_imports

SCRIPTS = Path(__file__).parents[2] / "scripts"

LOADED = """
import importlib, json, pathlib, sys
loaded = {}
for script in pathlib.Path().glob("*.py"):
    for name in [name for name in sys.modules if name.split(".")[0] in ("uamp", "_job")]:
        del sys.modules[name]
    importlib.import_module(script.stem)
    loaded[script.name] = [m.__file__ for name, m in sys.modules.items() if name.split(".")[0] == "uamp"]
print(json.dumps(loaded))
"""


@pytest.mark.slow
def test_a_scripts_sources_hold_every_module_that_python_loads_for_it():
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", LOADED], cwd=SCRIPTS))
    assert len(loaded) > 30
    for script, files in loaded.items():
        assert {Path(file).resolve() for file in files} <= with_imports(SCRIPTS / script), script


@pytest.mark.parametrize(
    "text",
    [
        "import uamp",
        "import uamp._util.devices",
        "def later():\n    if True:\n        from uamp import train",
    ],
)
def test_every_form_of_import_is_followed(tmp_path, text):
    (tmp_path / "script.py").write_text(text)
    assert PACKAGE / "_util/devices.py" in with_imports(tmp_path / "script.py")


def test_a_stored_kernel_is_compiled_again_after_an_edit_to_a_module_that_it_uses(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "uamp", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "kernel.py").write_text(
        "from uamp._kernels.jit import compiled\nfrom uamp.formula import FACTOR\n"
        "@compiled\ndef scaled(x):\n    return FACTOR * x\n"
    )
    call = [sys.executable, "-B", "-c", "from uamp.kernel import scaled; print(scaled(1))"]
    for factor in (2, 3):
        (package / "formula.py").write_text(f"FACTOR = {factor}\n")
        assert int(subprocess.check_output(call, cwd=tmp_path)) == factor
