"""What happens at the start and the end of a call that runs jobs."""

import json
import re
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

START = time.time()
WARM_JOBS = 30  # Fewer do not repay the server's own imports.


@contextmanager
def if_snakemake_allows(purpose):
    """For what rests on Snakemake's private parts, which any release may change."""
    try:
        yield
    except Exception as error:
        logger.warning(f"This version of Snakemake does not let the workflow {purpose} ({error}). The run goes on.")


# Only the submitting Snakemake may mark a file as finished. A cluster's job that outlived it would
# otherwise leave a file with no record of its code and settings, which no later edit would rerun.
with if_snakemake_allows("keep a cluster's jobs from marking their own files as finished"):
    if workflow.remote_exec:
        from snakemake.settings.types import SharedFSUsage

        sharing = workflow.storage_settings
        sharing.shared_fs_usage = set(sharing.shared_fs_usage) - {SharedFSUsage.PERSISTENCE}


def record_call(**end):
    # A mirror's place says nothing about the results, and may be private.
    words = [re.sub("^mirror=.*", "mirror=DIR", word) for word in sys.argv[1:]]
    path = Path(f"results/runs/{START:.3f}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps({"command": shlex.join(["snakemake", *words]), "start": START, **end}) + "\n")
    partial.replace(path)


@if_snakemake_allows("turn off its limit on jobs a second")
def drop_default_rate_limit():
    """Under a limit, Snakemake 9.27 starts one more endless timer with each job, and they soon fill a core.

    No flag turns it off. These jobs never reach the default of 100 a second; a user's own limit stays.
    """
    limiter = workflow.scheduler.job_rate_limiter
    if limiter and (limiter.max_jobs, limiter.timespan) == (100, 1):
        workflow.scheduler.job_rate_limiter = None


@if_snakemake_allows("start its jobs warm")
def start_warm_server():
    """Only for jobs on this machine and in this environment."""
    jobs = sum(1 for _ in workflow.dag.needrun_jobs())
    if not config["compute"]["warm_start"] or not workflow.local_exec or USE_CONDA or jobs < WARM_JOBS:
        return
    address = os.path.join(tempfile.mkdtemp(prefix="uamp-"), "warm")
    one_thread = dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PJRT_NPROC"], "1")
    path = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
    global WARM_SERVER  # It ends when this pipe closes.
    WARM_SERVER = subprocess.Popen(
        [sys.executable, ROOT / "scripts/_warm.py", "--serve", address],
        env=os.environ | one_thread | {"UAMP_DEVICE": "cpu", "PYTHONPATH": path},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    os.environ.update(UAMP_WARM=address)


with if_snakemake_allows("shorten its output"):
    shorten_progress()


onstart:
    start_warm_server()
    drop_default_rate_limit()
    record_call()


onsuccess:
    record_call(end=time.time())
    with if_snakemake_allows("name its results"):
        name_what_to_open()


onerror:
    record_call(end=time.time())
