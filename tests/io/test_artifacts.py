import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

from uamp._util.seeds import derive_seed
from uamp.io.artifacts import load_arrays, load_record, make_record, replacing, save_arrays
from uamp.io.models.files import read_model, write_model
from uamp.models.architectures.gcn import GCN


def test_an_artifact_opens_with_numpy_alone_and_describes_itself(tmp_path):
    path = tmp_path / "a.npz"
    save_arrays(path, make_record({"seed": 3}, seconds=1.5), {"x": np.arange(3), "absent": None})
    with np.load(path) as archive:
        assert sorted(archive.files) == ["record", "x"]
    assert load_arrays(path)["x"].tolist() == [0, 1, 2]
    expected = {"format_version": 1, "settings": {"seed": 3}, "seed": 3, "device": "cpu", "seconds": 1.5}
    assert load_record(path) == expected


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("old")

    def write_half():
        with replacing(path) as temporary:
            temporary.write_text("half of the n")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_half()
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


ON_A_FULL_DISK = """
import numpy as np, pandas as pd, pathlib, subprocess, sys
from matplotlib.figure import Figure
import uamp
from uamp.io.artifacts import make_record, save_arrays
from uamp.reporting.canvas import save_picture
from uamp.reporting.tables import write_csv

subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16k", "none", sys.argv[1]], check=True)
large, figure = np.random.default_rng(0).random((200, 200)), Figure()
figure.figimage(large)
for name, write in {
    "a.npz": lambda path: save_arrays(path, make_record({}), {"x": large}),
    "a.safetensors": lambda path: uamp.save_model(uamp.GCN.from_weights([(large, None)]), path),
    "a.csv": lambda path: write_csv(pd.DataFrame(large), path),
    "a.png": lambda path: save_picture(figure, path),
}.items():
    path = pathlib.Path(sys.argv[1], name)
    path.write_text("old")
    try:
        write(path)
    except OSError as error:
        print(error, [file.read_text() for file in path.parent.iterdir()])
    path.unlink()
"""


def test_on_a_full_disk_the_old_file_stays_whole_and_the_error_names_it(tmp_path):
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("needs a private mount namespace for a small disk")
    lines = subprocess.check_output([*private, sys.executable, "-c", ON_A_FULL_DISK, tmp_path], text=True)
    assert lines.splitlines() == [
        f"[Errno 28] cannot write {tmp_path}/a.{suffix}: No space left on device ['old']"
        for suffix in ("npz", "safetensors", "csv", "png")
    ]


def test_what_a_killed_writer_left_is_cleared_by_a_later_one(tmp_path):
    path = tmp_path / "a[1].npz"
    dying = (
        "import os, sys, pathlib, uamp.io.artifacts as a\nwith a.replacing(pathlib.Path(sys.argv[1])) as t:\n"
    )
    subprocess.run([sys.executable, "-c", dying + "    t.write_text('half'); os.kill(os.getpid(), 9)", path])
    (left,) = tmp_path.glob(".*.partial")
    os.utime(left, (time.time() - 7200,) * 2)
    save_arrays(path, make_record({}), {})
    assert list(tmp_path.iterdir()) == [path]


WRITER = """
import pathlib, sys, numpy as np, uamp.io.artifacts as a
print(flush=True), input()
for _ in range(200):
    a.save_arrays(pathlib.Path(sys.argv[1]), a.make_record({}), {"x": np.full(10_000, int(sys.argv[2]))})
    assert len(set(a.load_arrays(pathlib.Path(sys.argv[1]))["x"])) == 1
"""


def test_two_processes_may_write_one_path(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / "a.npz", k], **pipes) for k in "12"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        os.write(writer.stdin.fileno(), b"\n")
    for writer in writers:
        writer.communicate()
    assert [writer.returncode for writer in writers] == [0, 0]
    assert list(tmp_path.iterdir()) == [tmp_path / "a.npz"]


def write(path, text):
    with replacing(path) as temporary:
        temporary.write_text(text)


def test_of_two_overlapping_writers_the_last_to_finish_wins(tmp_path):
    with replacing(tmp_path / "a") as slow:
        slow.write_text("slow")
        write(tmp_path / "a", "quick")
    assert (tmp_path / "a").read_text() == "slow"


@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_a_link_is_written_through_and_its_target_keeps_its_mode(tmp_path, mode):
    link, target = tmp_path / "link", tmp_path / "elsewhere/target"
    link.symlink_to(target)
    write(link, "old")
    (tmp_path / "plain").touch()
    assert target.stat().st_mode == (tmp_path / "plain").stat().st_mode
    target.chmod(mode)
    write(link, "new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", mode)


def test_a_loop_of_links_and_a_link_to_a_pipe_are_refused_and_stay(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "to-pipe").symlink_to("pipe")
    for name in ("loop", "loop/inside", "to-pipe"):
        with pytest.raises(OSError, match=f"cannot write .*{name}"):
            write(tmp_path / name, "text")
    assert (tmp_path / "loop").is_symlink()
    assert (tmp_path / "to-pipe").is_fifo()


def test_python_objects_are_never_pickled_into_an_artifact(tmp_path):
    with pytest.raises(ValueError, match="Python objects in x"):
        save_arrays(tmp_path / "a.npz", make_record({}), {"x": [{}]})


MODEL = GCN.from_weights([(np.eye(2), None)])
FORMATS = {
    "a.npz": (
        lambda path, record: save_arrays(path, record, {"x": np.arange(3)}, compress=True),
        load_arrays,
    ),
    "a.safetensors": (lambda path, record: write_model(MODEL, path, record), read_model),
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_newer_artifact_or_one_cut_anywhere_is_named_with_the_way_out(tmp_path, name):
    path, (write, read) = tmp_path / name, FORMATS[name]
    write(path, make_record({}) | {"format_version": 4})
    with pytest.raises(ValueError, match=f"{name} has format version 4.*upgrade uamp, or delete it"):
        read(path)
    write(path, make_record({}))
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=f"{name} is damaged.*delete it and run again"):
            read(path)


def test_seeds_differ_with_the_seed_and_with_the_work():
    assert len({derive_seed(seed, "split", name) for seed in (0, 1) for name in ("cora", "texas")}) == 4


def test_a_read_only_file_is_kept(tmp_path):
    (path := tmp_path / "kept.npz").write_text("old")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match=r"cannot write .*kept\.npz: it is read-only"):
        save_arrays(path, make_record({}), {})
    assert ([*tmp_path.iterdir()], path.read_text()) == ([path], "old")
