"""The command that runs a rule's script."""

import os
import runpy
import sys

IS_CLONE = (ROOT / "src/uamp").is_dir()  # Otherwise this is the copy inside the installed package.
SOURCES = runpy.run_path(str((ROOT / "src/uamp" if IS_CLONE else ROOT.parent) / "_util/sources.py"))
# Snakemake promises none of its attributes, so a missing one must not stop a run.
ON_CLUSTER = getattr(workflow, "remote_exec", False)  # This is the Snakemake inside a cluster's job.
DEPLOYMENT = getattr(getattr(workflow, "deployment_settings", None), "deployment_method", [])
USE_CONDA = any("conda" in str(method).lower() for method in DEPLOYMENT)
if USE_CONDA and not IS_CLONE:
    raise WorkflowError("--sdm conda takes the library from a clone of uamp: run snakemake in one")

# These go through the environment, because a change to a command or to its params would
# rerun the job, and neither a moved checkout nor another mirror changes a result.
os.environ.update(
    UAMP_PYTHON="python" if USE_CONDA else sys.executable,
    UAMP_ROOT=str(ROOT),
    UAMP_MIRROR=config["mirror"] or "",
    UAMP_RETRIES=str(config["download_retries"]),
    UAMP_MEMORY_GB=str(config["compute"]["memory_gb"] or ""),
    # On one's own machine, a job's `mem_mb` is an estimate that nothing enforces.
    UAMP_ON_CLUSTER="yes" if ON_CLUSTER else "",
    UAMP_WARM="",
)


def run_script(name, arguments, shown=False, on_device=False, tracked=True):
    """A rule's command. Snakemake's `script:` would fail on an interpreter with a space in its path.

    `shown` also prints the log, for notices about a user's files. `on_device` obeys the rule's resource
    `device`. A `tracked` command holds a fingerprint of its code, so that an edit reruns the rule.
    The rule needs the resource `mem_mb`, which `requests` gives.
    """
    environment = [
        "UAMP_DEVICE={resources.device}" if on_device else "UAMP_DEVICE=cpu",
        "NUMBA_NUM_THREADS={threads} PJRT_NPROC={threads} POT_BACKEND_DISABLE_JAX=1",
        'PYTHONPATH="$UAMP_ROOT/src${{PYTHONPATH:+:$PYTHONPATH}}"',
        "UAMP_JOB_MB=${{UAMP_ON_CLUSTER:+$(({resources.mem_mb} - %d))}}" % SNAKEMAKE_MB,
        *([f"UAMP_CODE={code_fingerprint(name, arguments)}"] if tracked else []),
    ]
    warm = '${{UAMP_WARM:+-S "$UAMP_ROOT/scripts/_warm.py"}}'
    script = f'"$UAMP_PYTHON" {warm} "$UAMP_ROOT/scripts/{name}.py"'
    then = " && cat {log:q} >&2" if shown else ""
    return f"{' '.join(environment)} {script} {arguments} > {{log:q}} 2>&1{then}"


def code_fingerprint(name, arguments):
    """Of the script, all that it imports, and the paper's tables if it reads them."""
    tables = RESOURCES.glob("paper/*.csv") if "resources/paper" in arguments else []
    return SOURCES["fingerprint"]([*SOURCES["with_imports"](ROOT / f"scripts/{name}.py"), *tables])
