"""Which models, seeds, tables and figures a target covers. The `scope` is "demo/" or empty."""

import os

SUMMARIES = [*KINDS, "bounds-activated", "covering", "concentration"]
# Under the paper's seed, the real graphs also get the models that seem to have made its tables.
PAPERS_GCNS = {"protocol": ["", "-sign-changed"]}
PAPERS_SGCS = {"activation": "linear", "protocol": ["", "-edgeless", "-sign-changed"]}

# Tables 1 and 2 repeat the three-layer rows of Tables 12 and 29.
MAIN_TEXT = {"12": 1, "29": 2}
TABLE_KINDS = {int(row["table"]): kind for kind in KINDS for row in PAPER[kind]}
TABLE_KINDS |= dict.fromkeys(MAIN_TEXT.values(), "bounds")


def selection(scope):
    return config["demo"] if scope else {"datasets": config["datasets"], **config["models"]}


def all_repeats(scope, dataset):
    return config["seeds"]


def first_seed(scope, dataset):
    return 1


def accuracy_repeats(scope, dataset):
    more = config["accuracy_seeds"]
    return max(config["seeds"], more["count"] if not scope and dataset in more["datasets"] else 1)


def model_files(pattern, scope, dataset, count, wildcards):
    chosen = selection(scope)
    repeats = ["", *(f"{os.sep}repeat-{index}" for index in range(1, count))]
    models = {"layers": chosen["layers"], "activation": chosen["activations"], "protocol": [""]} | wildcards
    inferred_for = {"-edgeless": REAL, "-sign-changed": SIGN_CHANGES}
    models["protocol"] = [each for each in models["protocol"] if not each or PAPER_SEED and dataset in inferred_for[each]]
    return expand(pattern, dataset=dataset, **models, repeat=repeats)


def covered(pattern, repeats=all_repeats, **wildcards):
    """An input function: `pattern` for every dataset, model and seed of a summary table."""
    return lambda job: [
        path
        for dataset in selection(job.scope)["datasets"]
        for path in model_files(pattern, job.scope, dataset, repeats(job.scope, dataset), wildcards)
    ]


def plotted(pattern, **wildcards):
    """An input function: `pattern` for every model of one dataset, at the first seed."""
    return lambda job: model_files(pattern, job.scope, job.dataset, 1, wildcards)


def kind_of_table(wildcards):
    return TABLE_KINDS[int(wildcards.number)]


def source_of_table(wildcards):
    number = int(wildcards.number)
    return next((int(source) for source, short in MAIN_TEXT.items() if short == number), number)


def summary_of_table(wildcards):
    return f"results/{wildcards.scope}tables/{kind_of_table(wildcards)}.csv"


def table_labels(wildcards):
    kind = kind_of_table(wildcards)
    rows = [row for row in PAPER[kind] if int(row["table"]) == source_of_table(wildcards)]
    datasets = {row["dataset"] for row in rows}
    group = "synthetic" if datasets <= set(SYNTHETIC) else "real"
    return {"table": wildcards.number, "subject": kind, "data": datasets.pop() if len(datasets) == 1 else group}


def table_numbers(scope):
    chosen = selection(scope)
    numbers = {row["table"] for kind in KINDS for row in PAPER[kind] if row["dataset"] in chosen["datasets"]}
    short = [MAIN_TEXT[number] for number in numbers if number in MAIN_TEXT and 3 in chosen["layers"]]
    return [f"{number:02}" for number in sorted([*map(int, numbers), *short])]


def paper_outputs(scope):
    files = [
        *expand("tables/{name}.csv", name=SUMMARIES),
        "tables/config.json",
        *expand("tables/paper/table-{number}.tex", number=table_numbers(scope)),
        *expand("figures/{dataset}/figure-{number}.pdf", dataset=selection(scope)["datasets"], number=[1, 2, 3]),
        *expand("comparison/{kind}.pdf", kind=KINDS),
        *expand("comparison/{name}.csv", name=["agreement", "takeaways"]),
    ]
    return [f"results/{scope}{file}" for file in files]


def first_reports(scope):
    """The report on the first model of each of the user's datasets, or of the demo's first."""
    chosen = selection(scope)
    datasets = chosen["datasets"][:1] if scope else [name for name in chosen["datasets"] if name in OWN]
    return [f"results/{name}/gcn-{chosen['layers'][0]}-{chosen['activations'][0]}/report.html" for name in datasets]


def extension_outputs(scope):
    files = ["tables/certificates.csv", "figures/certified-accuracy.png", "tables/transductive.csv"]
    files += ["tables/ceilings.csv", "figures/ceilings.png", "figures/certified-accuracy-overview.png"]
    files += ["figures/cora/flipped-bits.png"] * (not scope and "cora" in config["datasets"])
    shown = "toy" if scope else "cora"
    files += [f"figures/{shown}/deleted-edges.png"] * (shown in selection(scope)["datasets"])
    files += ["figures/cora/robust-training.png"] * (not scope and "cora" in config["datasets"])
    return [f"results/{scope}{file}" for file in files]
