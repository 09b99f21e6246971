"""Paths and look-ups that the rules share."""

import csv
import hashlib
import json
import math
from contextlib import suppress

RESOURCES = ROOT / "workflow/resources"
RUN = "{dataset}{repeat}"  # `repeat` is empty for the first seed, and then /repeat-1, /repeat-2, ...
DATASET, NOISE, SPLIT = (f"results/{RUN}/{name}.npz" for name in ("dataset", "noise", "split"))
# `protocol` is empty for a model as the paper describes it.
TRAINED_GCN = f"{RUN}/gcn-{{layers}}-{{activation}}"
GCN, SGC = f"{TRAINED_GCN}{{protocol}}", f"{RUN}/sgc-{{layers}}-{{activation}}{{protocol}}"
TRAINED_GCN_FILE, GCN_FILE, SGC_FILE = (f"results/{model}/model.safetensors" for model in (TRAINED_GCN, GCN, SGC))
KINDS = ["accuracy", "moments", "radii", "bounds"]
REFERENCE = "sampling-cv"
NO_BEARING = ["mirror", "download_retries", "compute", "progress"]  # On the results, sampling error aside.
SAME_CALCULATION = {"1d-t1": "t1"}


def read_rows(name, **options):
    return list(csv.DictReader((RESOURCES / name).read_text().splitlines(), **options))


DOWNLOADS = {}
for row in read_rows("downloads.tsv", delimiter="\t"):
    DOWNLOADS.setdefault(row["dataset"], {})[Path(row["url"]).name] = row
PAPER = {kind: read_rows(f"paper/{kind}.csv") for kind in KINDS}
PAPER_MODELS = {(row["dataset"], row["layers"], row["activation"]): row for row in PAPER["accuracy"]}
SIGNS = {row["dataset"]: row["signs"] for row in read_rows("paper/signs.csv") if row["accepted"] == "True"}
SIGN_CHANGES = {row["dataset"]: row["signs"] for row in read_rows("paper/sign-changes.csv")}
PAPER_SEED = config["seed"] == "paper"
NUMBER_SEED = 0 if PAPER_SEED else config["seed"]  # For all that the authors did not draw.

REAL = [name for name in DOWNLOADS if any(row["dataset"] == name for row in PAPER["accuracy"])]
SYNTHETIC = list(config["synthetic"]["noise"])
THEORY = config["theory"]
RANDOM_SETS = THEORY["synthetic"]["sets"]
MB_PER_SHARD = 10  # Of the edges' file, which is all that shows a graph's size before any job has run.
MOST_SHARDS = 64

OWN = config["own_datasets"]
OWN_PATTERN = "|".join(OWN) or "(?!)"


wildcard_constraints:
    dataset="|".join([*DOWNLOADS, *SYNTHETIC, *RANDOM_SETS, *OWN, "synthetic", "toy"]),
    repeat=r"(?:/repeat-[1-9]\d*)?",
    layers=r"\d+",
    activation="[a-z]+",
    protocol="(?:-edgeless|-sign-changed)?",
    method="[a-z0-9-]+",
    scope="(?:demo/)?",
    kind="|".join(KINDS),
    number=r"\d\d",
    graph=r"\d+",
    shard=r"\d+-of-\d+",


def flags(**settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def settings_of(section, *names):
    """Snakemake compares params without their names, and would miss two bare values that swap places."""
    return flags(**{name: config[section][name] for name in names})


def pinned(column):
    """A params function: the URL or checksum of one downloaded file."""
    return lambda wildcards: DOWNLOADS[wildcards.dataset][wildcards.file][column]


def downloaded_files(wildcards):
    return [f"results/{wildcards.dataset}/download/{file}" for file in DOWNLOADS[wildcards.dataset]]


def pinned_checksums(wildcards):
    return [row["sha256"] for row in DOWNLOADS[wildcards.dataset].values()]


def seed(wildcards):
    if PAPER_SEED and not wildcards.repeat and family(wildcards) in [*REAL, "synthetic"]:
        return "paper"
    return NUMBER_SEED + int(wildcards.repeat.rpartition("-")[2] or 0)


def signs(wildcards):
    return flags(signs=SIGNS[wildcards.dataset]) if seed(wildcards) == "paper" else []


def edgeless_flag(wildcards):
    return flags(edgeless=1) if wildcards.protocol else []


def family(wildcards):
    """The synthetic datasets share their graphs, split and models, which are made under this name."""
    return "synthetic" if wildcards.dataset in SYNTHETIC else wildcards.dataset


def graph_settings(wildcards):
    return flags(**config["synthetic"]["graph"], graph=wildcards.get("graph", "synthetic"), seed=seed(wildcards))


def unseen_graphs(wildcards):
    count = config["synthetic"]["unseen_graphs"] if family(wildcards) == "synthetic" else 0
    return [f"results/synthetic{wildcards.repeat}/unseen/{graph}.npz" for graph in range(1, count + 1)]


def training_share(wildcards):
    usual = config["synthetic" if family(wildcards) == "synthetic" else "real_data"]["training_share"]
    return OWN.get(wildcards.dataset, {}).get("training_share", usual)


def components(wildcards):
    """A noise file is about the features as they are."""
    entry = OWN.get(wildcards.dataset, {})
    count = None if noise_file(entry) else entry.get("components", config["real_data"]["components"])
    return flags(components=count) if count else []


def as_input(path):
    """Snakemake takes braces in an input for a wildcard, and has no escape. It watches such a file through a link."""
    if "{" not in path:
        return path
    target = Path(path).absolute()
    link = Path(".snakemake/inputs", hashlib.sha256(bytes(target)).hexdigest()[:16])
    link.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(target)
    return str(link)


def own_paths(wildcards):
    return {role: OWN[wildcards.dataset][role] for role in ("edges", "features", "labels")}


def own_files(wildcards):
    return [as_input(path) for path in own_paths(wildcards).values()]


def own_file_flags(wildcards):
    return flags(**own_paths(wildcards))


def own_undirected(wildcards):
    return int(OWN[wildcards.dataset].get("undirected", False))


def own_layout(wildcards):
    return flags(layout=json.dumps(OWN[wildcards.dataset].get("layout", {})))


def own_noise_file(wildcards):
    return [as_input(path) for path in noise_file(OWN[wildcards.dataset])]


def own_noise_settings(wildcards):
    entry = OWN[wildcards.dataset]
    std = entry.get("noise_std", entry.get("noise_relative", config["real_data"]["relative_noise"]))
    return flags(std=std, relative=int("noise_std" not in entry))


def test_sample(wildcards):
    sample = config["attacks"]
    return flags(sample=sample["nodes"]) if wildcards.dataset in sample["sampled_datasets"] else []


def training_settings(wildcards, activation, *sizes):
    training = config["training"]
    dataset = "inif" if wildcards.dataset == "synthetic" else wildcards.dataset
    listed = PAPER_MODELS.get((dataset, wildcards.layers, activation), training["unlisted"])
    chosen = {name: training[name] or int(listed[name]) for name in sizes}
    return flags(**chosen, learning_rate=training["learning_rate"])


def gcn_settings(wildcards):
    return training_settings(wildcards, wildcards.activation, "hidden", "epochs")


def sgc_settings(wildcards):
    """An SGC with an activation trains as long as the paper's, which has none."""
    return training_settings(wildcards, "", "epochs")


def method_settings(wildcards):
    return flags(draws=config["moments"]["draws"]) if wildcards.method == "sampling" else []


def theory_settings(section, *names):
    """The named settings of a section, or all but its datasets."""
    names = names or [name for name in THEORY[section] if name != "datasets"]
    values = {name: THEORY[section][name] for name in names}
    return flags(**{name: int(value) if isinstance(value, bool) else value for name, value in values.items()})


def graph_sample(wildcards):
    return flags(most=THEORY["collab_graphs"], seed=NUMBER_SEED) if wildcards.dataset == "collab" else []


def random_set_settings(wildcards):
    sizes = theory_settings("synthetic", "graphs", "nodes", "features")
    return sizes + flags(**RANDOM_SETS[wildcards.dataset], seed=NUMBER_SEED)


def shards_by_size(entry):
    edges = Path(entry["edges"]).expanduser()
    return min(MOST_SHARDS, math.ceil(edges.stat().st_size / 1e6 / MB_PER_SHARD)) if edges.is_file() else 1


def shard_flag(wildcards):
    return flags(shard=wildcards.shard) if wildcards.get("shard") else []


def shard_files(wildcards):
    count = config["shards"][wildcards.dataset]
    names = [f"{index}-of-{count}" for index in range(1, count + 1)]
    return expand(f"results/{SHARD}/{{result}}.npz", shard=names, **wildcards)


def reference_of_shards(wildcards):
    measured = wildcards.result.startswith("moments") and not wildcards.result.endswith(REFERENCE)
    return expand(rules.sample_reference.output.moments, **wildcards) if measured else []


def calculations(methods):
    return [SAME_CALCULATION.get(method, method) for method in methods]


def resolved_config(wildcards):
    return json.dumps({key: value for key, value in config.items() if key not in [*NO_BEARING, "theory"]})
