"""Beyond the paper: how close the proofs come to the most that can be proved under noise."""


rule estimate_ceiling:
    """On a sample of the test nodes that are right: the attack under noise, and `quadratic` for ReLU."""
    input:
        dataset=DATASET,
        noise=NOISE,
        model=GCN_FILE,
        certificates=rules.certify_nodes.output.radii,
        attack=rules.attack_nodes.output.radii,
    output:
        radii=f"results/{GCN}/radii/ceiling.npz",
    params:
        settings=flags(**config["ceilings"]),
    log:
        f"results/logs/estimate_ceiling/{GCN}.log",
    benchmark:
        f"results/benchmarks/estimate_ceiling/{GCN}.tsv"
    resources:
        **requests("estimate_ceiling"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "estimate_ceiling",
            "--dataset {input.dataset:q} --noise {input.noise:q} --model {input.model:q} "
            "--certificates {input.certificates:q} --attacked {input.attack:q} {params.settings:q} "
            "--out {output.radii:q}",
        )


rule tabulate_ceilings:
    """A row for each model and method."""
    input:
        radii=covered(rules.estimate_ceiling.output.radii),
    output:
        table="results/{scope}tables/ceilings.csv",
        each_seed="results/{scope}tables/seeds/ceilings.csv",
    log:
        "results/logs/tabulate_ceilings/{scope}all.log",
    benchmark:
        "results/benchmarks/tabulate_ceilings/{scope}all.tsv"
    resources:
        **requests("tabulate_certificates"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("tabulate_ceilings", "--radii {input.radii:q} --out {output.table:q} --each-seed {output.each_seed:q}")


rule plot_ceilings:
    """The proofs and the ceiling for each model."""
    input:
        table=rules.tabulate_ceilings.output.table,
    output:
        pdf="results/{scope}figures/ceilings.pdf",
        png=report(
            "results/{scope}figures/ceilings.png",
            caption="../report/ceilings.rst",
            category="Extensions",
            labels={"result": "ceilings"},
        ),
    log:
        "results/logs/plot_ceilings/{scope}all.log",
    benchmark:
        "results/benchmarks/plot_ceilings/{scope}all.tsv"
    resources:
        **requests("plot_certified_accuracy"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("plot_ceilings", "--table {input.table:q} --pdf {output.pdf:q} --png {output.png:q}")
