"""Find again the signs that workflow/resources/paper/signs.csv holds."""


rule find_signs:
    """Train one model with each choice of signs, and check the nearest against the graph's other models."""
    wildcard_constraints:
        dataset="|".join(REAL),
    input:
        raw="results/{dataset}/raw.npz",
    output:
        evidence="results/{dataset}/signs.csv",
    log:
        "results/logs/find_signs/{dataset}.log",
    benchmark:
        "results/benchmarks/find_signs/{dataset}.tsv"
    resources:
        **requests("find_signs"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "find_signs",
            '--raw {input.raw:q} --name {wildcards.dataset} --paper "$UAMP_ROOT/workflow/resources/paper" '
            "--out {output.evidence:q}",
        )
