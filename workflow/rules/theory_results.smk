"""The tables, figures and page of the target `theory`."""

THEORY_PARTS = {
    "separation": expand(rules.count_unseparated.output.table, dataset=THEORY["separation"]["datasets"]),
    "margin-bounds": expand(rules.bound_classifiers.output.table, dataset=THEORY["bounds"]["datasets"]),
}
THEORY_FIGURES = {  # And their tables.
    "separation": "separation",
    "gin": "gin-curves",
    **dict.fromkeys(["bounds-gcn", "bounds-mpgnn", "orders", "perturbations"], "margin-bounds"),
}
THEORY_OUTPUTS = [
    "results/theory/README.md",
    "results/theory/config.json",
    *expand("results/theory/{name}.csv", name=[*THEORY_PARTS, "gin", "gin-curves"]),
    *expand("results/theory/{name}.{suffix}", name=THEORY_FIGURES, suffix=["pdf", "png"]),
]


rule join_tables:
    """One table from each dataset's."""
    wildcard_constraints:
        name="|".join(THEORY_PARTS),
    input:
        parts=lambda wildcards: THEORY_PARTS[wildcards.name],
    output:
        table="results/theory/{name}.csv",
    log:
        "results/logs/join_tables/{name}.log",
    benchmark:
        "results/benchmarks/join_tables/{name}.tsv"
    resources:
        **requests("join_tables"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("join_tables", "--parts {input.parts:q} --out {output.table:q}")


rule tabulate_gin:
    """GIN's accuracies beside the published ones, and its mean curves."""
    input:
        runs=expand(
            rules.cross_validate_gin.output.curves,
            dataset=THEORY["gin"]["datasets"],
            protocol=["published", "validated"],
        ),
    output:
        table="results/theory/gin.csv",
        curves="results/theory/gin-curves.csv",
    log:
        "results/logs/tabulate_gin/all.log",
    benchmark:
        "results/benchmarks/tabulate_gin/all.tsv"
    resources:
        **requests("tabulate_gin"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("tabulate_gin", "--runs {input.runs:q} --out {output.table:q} --curves {output.curves:q}")


rule plot_theory:
    """One figure."""
    wildcard_constraints:
        name="|".join(THEORY_FIGURES),
    input:
        table=lambda wildcards: f"results/theory/{THEORY_FIGURES[wildcards.name]}.csv",
    output:
        pdf="results/theory/{name}.pdf",
        png=report(
            "results/theory/{name}.png",
            caption="../report/theory.rst",
            category="The lecture's theory",
            labels={"figure": "{name}"},
        ),
    log:
        "results/logs/plot_theory/{name}.log",
    benchmark:
        "results/benchmarks/plot_theory/{name}.tsv"
    resources:
        **requests("plot_theory"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("plot_theory", "--table {input.table:q} --pdf {output.pdf:q} --png {output.png:q}")


rule summarise_theory:
    """A page that says which of the lecture's claims hold, and which bounds are vacuous."""
    input:
        separation="results/theory/separation.csv",
        gin="results/theory/gin.csv",
        bounds="results/theory/margin-bounds.csv",
    output:
        page="results/theory/README.md",
    log:
        "results/logs/summarise_theory/all.log",
    benchmark:
        "results/benchmarks/summarise_theory/all.tsv"
    resources:
        **requests("summarise_theory"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "summarise_theory",
            "--separation {input.separation:q} --gin {input.gin:q} --bounds {input.bounds:q} --out {output.page:q}",
        )


use rule save_config as save_theory_config with:
    output:
        config="results/theory/config.json",
    params:
        settings=lambda wildcards: json.dumps({"seed": NUMBER_SEED, "theory": THEORY}),
    log:
        "results/logs/save_theory_config/all.log",
    benchmark:
        "results/benchmarks/save_theory_config/all.tsv"
