"""What a job asks of a cluster. docs/reproduction/cluster.md explains the margins."""

import math

DEVICE = config["compute"]["device"]  # A profile may replace it, rule by rule.
SNAKEMAKE_MB, SNAKEMAKE_SECONDS = 500, 60  # Inside a cluster's job, two more start before the script.
MEMORY_MARGIN, TIME_MARGIN = 1.5, 5
LARGEST_MEASURED_MB = 2  # Squirrel's edges and reduced features, as CSV.
MB_PER_FILE_MB = 20
MEASURED_GROUP_SIZE = 128
UNMEASURED = 2500, 600  # For a new rule, until benchmarks/costs.py has seen it run.

COSTS = {}
for row in read_rows("costs.tsv", delimiter="\t"):
    COSTS.setdefault(row["rule"], {})[row["dataset"]] = float(row["megabytes"]), float(row["seconds"])


def requests(measured_rule):
    """The resources of a rule that works like `measured_rule`. Each retry doubles them."""

    def mem_mb(wildcards, attempt):
        megabytes, _ = expected_cost(measured_rule, wildcards)
        return math.ceil(SNAKEMAKE_MB + MEMORY_MARGIN * megabytes) * 2 ** (attempt - 1)

    def runtime(wildcards, attempt):
        _, seconds = expected_cost(measured_rule, wildcards)
        return math.ceil((SNAKEMAKE_SECONDS + TIME_MARGIN * seconds) / 60) * 2 ** (attempt - 1)

    return {"mem_mb": mem_mb, "runtime": runtime}


def expected_cost(rule, wildcards):
    """Megabytes and seconds: as measured, or else the rule's highest, scaled by the size of a user's files."""
    measured, dataset = COSTS.get(rule, {"": UNMEASURED}), wildcards.get("dataset", "")
    resized = config["synthetic"]["graph"]["group_size"] > MEASURED_GROUP_SIZE
    if dataset in measured and not (resized and dataset in [*SYNTHETIC, "synthetic"]):
        return measured[dataset]
    megabytes, seconds = map(max, zip(*measured.values()))
    if dataset not in OWN:
        return megabytes, seconds
    file_mb = sum(Path(path).stat().st_size for path in files_of(OWN[dataset])) / 1e6
    shards = config["shards"][dataset] if wildcards.get("shard") else 1
    return megabytes + MB_PER_FILE_MB * file_mb, seconds * max(1, file_mb / LARGEST_MEASURED_MB / shards)


def given_device(wildcards, resources):
    """A params function. Snakemake reruns nothing for a param that comes from the resources."""
    return resources.device


def device_environment(wildcards, params):
    return str(ROOT / "envs" / ("gpu.yaml" if params.device == "gpu" else "cpu.yaml"))
