"""What happens at the start and the end of a call that runs jobs."""

import json
import re
import shlex
import sys
import time
from contextlib import contextmanager

START = time.time()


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


onstart:
    drop_default_rate_limit()
    record_call()


onsuccess:
    record_call(end=time.time())


onerror:
    record_call(end=time.time())
