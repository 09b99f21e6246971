"""Beyond the paper: GCNs on a dataset's raw features, trained plainly and for robustness."""

RECIPES = ["plain", "decay", "noise", "bound"]  # Their options are in uamp/paper/models/robust_training.py.


rule certify_training:
    """One way of training, with each test node's radius by `linear` and by smoothing at its best sigma."""
    wildcard_constraints:
        recipe="|".join(RECIPES),
    input:
        raw="results/{dataset}/raw.npz",
        split="results/{dataset}/split.npz",
    output:
        radii="results/{dataset}/robust-training/{recipe}.npz",
    params:
        settings=settings_of("certificates", "delta") + flags(**config["certificates"]["smoothing"]),
        tuning=settings_of("tuned_smoothing", "tuning_draws", "least_kept"),
    log:
        "results/logs/certify_training/{dataset}/{recipe}.log",
    benchmark:
        "results/benchmarks/certify_training/{dataset}/{recipe}.tsv"
    resources:
        **requests("certify_training"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "certify_training",
            "--raw {input.raw:q} --split {input.split:q} --recipe {wildcards.recipe} "
            "{params.settings:q} {params.tuning:q} --out {output.radii:q}",
        )


rule compare_training:
    """Certified accuracy against the radius for each way of training, as a figure and a table."""
    input:
        radii=expand(rules.certify_training.output.radii, recipe=RECIPES, allow_missing=True),
    output:
        pdf="results/figures/{dataset}/robust-training.pdf",
        png=report(
            "results/figures/{dataset}/robust-training.png",
            caption="../report/robust-training.rst",
            category="Extensions",
            labels={"result": "robust training"},
        ),
        table="results/figures/{dataset}/robust-training.csv",
    log:
        "results/logs/compare_training/{dataset}.log",
    benchmark:
        "results/benchmarks/compare_training/{dataset}.tsv"
    resources:
        **requests("compare_training"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "compare_training",
            "--radii {input.radii:q} --dataset {wildcards.dataset} "
            "--pdf {output.pdf:q} --png {output.png:q} --table {output.table:q}",
        )
