"""Update workflow/resources/costs.tsv, from which jobs ask for memory and time, with the jobs of a run.

Run with `compute='{warm_start: false}'`, because a cluster's jobs make their own imports.
"""

import argparse
import re
from pathlib import Path

import pandas as pd

COSTS = Path(__file__).parents[1] / "workflow/resources/costs.tsv"


def job_cost(results: Path, benchmark: Path) -> dict[str, str | float]:
    job = benchmark.relative_to(results / "benchmarks")
    log = (results / "logs" / job.with_suffix(".log")).read_text()
    request = Path(job.parts[1]).stem
    return {
        "rule": job.parts[0],
        "dataset": request if (results / request).is_dir() else "",
        "megabytes": int(re.findall(r"peak memory (\d+) MB", log)[-1]),
        "seconds": pd.read_csv(benchmark, sep="\t")["s"][0],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="?", default="results")
    results = parser.parse_args().results
    jobs = pd.DataFrame(job_cost(results, path) for path in results.glob("benchmarks/*/**/*.tsv"))
    measured = jobs.groupby(["rule", "dataset"]).max()
    known = pd.read_csv(COSTS, sep="\t", keep_default_na=False).set_index(["rule", "dataset"])
    measured.combine_first(known).astype({"megabytes": int}).to_csv(COSTS, sep="\t", float_format="%.1f")


if __name__ == "__main__":
    main()
