import os
import socket
from pathlib import Path

import pytest

# The tests' matrices are small, and threads that wait for a busy core make them many times slower.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Hundreds of processes import the package, and each would compile it anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(scope="session")
def mirror():
    folder = os.environ.get("UAMP_TEST_MIRROR")
    if not folder or not Path(folder).is_dir():
        pytest.skip(
            "needs the real datasets: set UAMP_TEST_MIRROR to a mirror folder (docs/reproduction/workflow.md)"
        )
    return Path(folder).resolve()


@pytest.fixture
def dead_host(monkeypatch):
    """A loopback address that this test holds and that refuses every connection."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
