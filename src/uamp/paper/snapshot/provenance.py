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
from uamp.reporting.tables import markdown, write_csv, write_text

SECTION = """## Command, time and hardware

`snakemake snapshot` wrote this folder, on {hardware}.
These are all the calls that ran jobs since `results/` was empty. [jobs.csv](jobs.csv) has each rule's time.

{calls}
"""


def write_folder(page: str, files: Mapping[str, Path], runs: Path, benchmarks: Path, folder: Path) -> None:
    """Copy `files` into `folder` under their keys. Its README is `page`, and then how the run was made."""
    section = SECTION.format(hardware=_hardware(), calls=markdown(_calls(runs)))
    write_csv(_stages(benchmarks), folder / "jobs.csv")
    for name, path in files.items():
        with replacing(folder / name) as temporary:
            shutil.copyfile(path, temporary)
    write_text(f"{page}\n{section}", folder / "README.md")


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
        {"rule": path.relative_to(benchmarks).parts[0], "minutes": pd.read_csv(path, sep="\t")["s"][0] / 60}
        for path in benchmarks.glob("*/**/*.tsv")
    )
    stages = jobs.groupby("rule", as_index=False)["minutes"].agg(jobs="size", minutes="sum")
    return stages.sort_values("minutes", ascending=False)
