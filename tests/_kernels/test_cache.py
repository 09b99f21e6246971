import os
import shutil
import subprocess
import sys

KERNEL = """
import sys
import numpy as np
from uamp._kernels.sparse import compiled

@compiled
def second(x):
    return x[1]

for dtype in sys.argv[1:]:
    print(second(np.arange(3, dtype=dtype)))
print("loaded", len(second.stats.cache_hits))
"""


def start(folder, cache, *dtypes, **environment):
    settings = os.environ | {"NUMBA_CACHE_DIR": str(cache)} | environment
    command = [sys.executable, folder / "kernel.py", *dtypes]
    return subprocess.Popen(
        command, env=settings, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def test_first_compilations_at_once_share_no_file_and_each_is_loaded_later(tmp_path):
    """With a folder each, none sees the others' builds, as in a race."""
    (tmp_path / "kernel.py").write_text(KERNEL)
    builds = {"a": ("float64", {}), "b": ("int32", {}), "c": ("float64", {"NUMBA_CPU_NAME": "generic"})}
    runs = [start(tmp_path, tmp_path / name, dtype, **cpu) for name, (dtype, cpu) in builds.items()]
    assert [run.communicate()[0] for run in runs] == ["1.0\nloaded 0\n", "1\nloaded 0\n", "1.0\nloaded 0\n"]
    names = [path.name for path in tmp_path.rglob("*.nb?")]
    assert len(set(names)) == len(names) == 6
    for name in builds:
        shutil.copytree(tmp_path / name, tmp_path / "shared", dirs_exist_ok=True)
    assert start(tmp_path, tmp_path / "shared", "int32", "float64").communicate()[0] == "1\n1.0\nloaded 2\n"


def test_with_nowhere_to_store_it_a_kernel_runs_and_a_notice_names_the_setting(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # A file in a folder's place stops root too.
    output, _ = start(tmp_path, "", "int32", "int64", HOME=blocked, XDG_CACHE_HOME=blocked).communicate()
    assert output.endswith("set NUMBA_CACHE_DIR\n1\n1\nloaded 0\n")


def test_a_damaged_file_is_compiled_and_stored_again(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    start(tmp_path, tmp_path, "int32", "int64").communicate()
    first, second = sorted(tmp_path.rglob("*.nbi"))
    first.write_bytes(b"")
    code = second.with_suffix(".1.nbc")
    code.write_bytes(code.read_bytes()[:500])
    for loaded in (0, 2):
        assert start(tmp_path, tmp_path, "int32", "int64").communicate()[0] == f"1\n1\nloaded {loaded}\n"


def test_with_a_full_quota_a_kernel_runs(tmp_path):
    no_room = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))"
    (tmp_path / "kernel.py").write_text(no_room + KERNEL)
    output, _ = start(tmp_path, tmp_path, "int32", PYTHONDONTWRITEBYTECODE="1").communicate()
    assert output.endswith("set NUMBA_CACHE_DIR\n1\nloaded 0\n")
