import fcntl
import os

import pytest

from workflows import QUICK, snakemake


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A finished demo, which the test processes share and must not change."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "demo"
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        snakemake(folder, "demo", config=QUICK)
    return folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The demo alone takes a minute or two, so all that needs it is slow."""
    for item in items:
        if "demo" in item.fixturenames and not any(map(item.get_closest_marker, ("slurm", "thorough"))):
            item.add_marker(pytest.mark.slow)
