"""How and where a run was made, for the manual's copy of its results."""

import json
import platform
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import psutil
from llvmlite.binding import get_host_cpu_name

from uamp.io.artifacts import replacing
from uamp.reporting.tables import markdown

SECTION = """## Command, time and hardware

`snakemake snapshot` wrote this folder, on {hardware}.
These are all the calls that ran jobs since `results/` was empty.

{calls}

{stages}"""


def describe_run(runs: Path, benchmarks: Path) -> str:
    return SECTION.format(
        hardware=_hardware(), calls=markdown(_calls(runs)), stages=markdown(_stages(benchmarks))
    )


def copy_files(files: Mapping[str, Path], folder: Path) -> None:
    for name, path in files.items():
        with replacing(folder / name) as temporary:
            shutil.copyfile(path, temporary)


def _hardware() -> str:
    return (
        f"{psutil.cpu_count()} cores ({platform.machine()}, {get_host_cpu_name()}) and "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, on {platform.system()} "
        f"with Python {platform.python_version()}"
    )


def _calls(runs: Path) -> pd.DataFrame:
    *earlier, current = (json.loads(path.read_text()) for path in sorted(runs.glob("*.json")))
    return pd.DataFrame(
        {
            "command": f"`{call['command']}`",
            "day": time.strftime("%Y-%m-%d", time.gmtime(call["start"])),
            "minutes": (call["end"] - call["start"]) / 60 if "end" in call else "interrupted",
        }
        for call in [*earlier, {"end": time.time()} | current]
    )


def _stages(benchmarks: Path) -> pd.DataFrame:
    jobs = pd.DataFrame(
        {
            "rule": f"`{path.relative_to(benchmarks).parts[0]}`",
            "minutes": pd.read_csv(path, sep="\t")["s"][0] / 60,
        }
        for path in benchmarks.glob("*/**/*.tsv")
    )
    totals = jobs.groupby("rule")["minutes"].transform("sum")
    major = jobs.assign(rule=jobs["rule"].where(totals >= 0.01 * jobs["minutes"].sum(), "the others"))
    stages = pd.concat([major, jobs.assign(rule="total")]).groupby("rule")["minutes"].agg(["size", "sum"])
    return (
        stages.sort_values("sum").iloc[::-1].set_axis(["jobs", "job minutes"], axis="columns").reset_index()
    )
