"""The copy of a run's results that the manual shows."""

SHOWN_DATASET = "cora" if "cora" in config["datasets"] else config["datasets"][0]


rule snapshot:
    """Copy the main tables and figures to docs/results. They are not outputs, or a clone would count as done."""
    localrule: True
    input:
        everything=paper_outputs(""),
        files=[
            *expand("results/tables/{name}.csv", name=SUMMARIES),
            *extension_outputs(""),
            "results/tables/config.json",
            *expand("results/comparison/{name}.csv", name=["takeaways", "agreement"]),
            *expand(f"results/figures/{SHOWN_DATASET}/figure-{{number}}.png", number=[1, 2, 3]),
        ],
        comparisons=expand("results/comparison/{kind}.{suffix}", kind=KINDS, suffix=["csv", "png"]),
    log:
        "results/logs/snapshot/all.log",
    resources:
        **requests("snapshot"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "snapshot",
            "--files {input.files:q} --comparisons {input.comparisons:q} --runs results/runs "
            "--benchmarks results/benchmarks --folder docs/results",
        )


rule snapshot_theory:
    """Copy the results of `theory` to docs/results/theory."""
    localrule: True
    input:
        files=[path for path in THEORY_OUTPUTS if not path.endswith((".pdf", ".md"))],
        page="results/theory/README.md",
    log:
        "results/logs/snapshot_theory/all.log",
    resources:
        **requests("snapshot"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "snapshot_theory",
            "--files {input.files:q} --page {input.page:q} --runs results/runs "
            "--benchmarks results/benchmarks --folder docs/results/theory",
        )
