"""A job that is forked from the warm server behaves like one that starts on its own."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

WARM = Path(__file__).parents[2] / "scripts/_warm.py"
JOB = """
import os, sys, time
print("jax" in sys.modules, os.environ["WORD"], os.getcwd(), sys.argv[1], flush=True)
exec(sys.argv[1])
"""


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")


@pytest.fixture(scope="module")
def address():
    address = Path(tempfile.mkdtemp(), "warm")
    with subprocess.Popen([sys.executable, WARM, "--serve", address], stdin=subprocess.PIPE):
        wait_until(address.exists)
        yield address
    assert not address.parent.exists()


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_end_removes_the_servers_folder(ending):
    address = Path(tempfile.mkdtemp(), "warm")
    with subprocess.Popen(
        [sys.executable, WARM, "--serve", address],
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL),
    ) as server:
        wait_until(address.exists)
        server.send_signal(ending)
        server.wait(30)
        assert not address.parent.exists()


def start(address, folder, code, **environment):
    (folder / "job.py").write_text(JOB)
    environment |= {"UAMP_WARM": str(address), "WORD": "given"}
    command = [sys.executable, "-S", WARM, "job.py", code]
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(command, cwd=folder, env=os.environ | environment, text=True, **pipes)


@pytest.mark.parametrize(
    ("code", "status", "message"),
    [
        ("pass", 0, ""),
        ("sys.exit('why')", 1, "why"),
        ("sys.exit(3)", 3, ""),
        ("1 / 0", 1, "ZeroDivision"),
        ("os.kill(os.getpid(), 9)", 137, ""),
        ("os.kill(os.getpid(), 15)", 143, ""),
    ],
)
def test_a_job_has_its_own_arguments_streams_and_status(address, tmp_path, code, status, message):
    job = start(address, tmp_path, code)
    out, error = job.communicate()
    assert (out, job.returncode) == (f"True given {tmp_path} {code}\n", status)
    assert message in error


def test_a_job_starts_on_its_own_without_a_server_or_with_other_threads(address, tmp_path):
    for job in (start(tmp_path / "none", tmp_path, "pass"), start(address, tmp_path, "pass", PJRT_NPROC="7")):
        assert job.communicate()[0].startswith("False given")


def test_a_job_ends_when_its_command_is_killed(address, tmp_path):
    job = start(address, tmp_path, "time.sleep(100)")
    assert job.stdout.readline().startswith("True")
    job.kill()
    assert job.communicate(timeout=50) == ("", "")  # The streams close only when the job has ended.
