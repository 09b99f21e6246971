"""Beyond the paper: a GCN on a dataset's raw features, against an attacker who deletes edges."""


rule certify_edges:
    """For each test node, the deleted edges that it provably survives, the attack's, and smoothing's."""
    input:
        raw="results/{dataset}/raw.npz",
        split="results/{dataset}/split.npz",
    output:
        radii="results/{dataset}/edges.npz",
    params:
        # The demo has to stay quick.
        effort=lambda wildcards: "--budget 3 --draws 200" if wildcards.dataset == "toy" else "--budget 5 --draws 2000",
        delta=config["certificates"]["delta"],
    log:
        "results/logs/certify_edges/{dataset}.log",
    benchmark:
        "results/benchmarks/certify_edges/{dataset}.tsv"
    resources:
        **requests("certify_edges"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "certify_edges",
            "--raw {input.raw:q} --split {input.split:q} {params.effort} --delta {params.delta} --out {output.radii:q}",
        )


rule plot_edges:
    """Certified accuracy against the number of deleted edges."""
    input:
        radii=rules.certify_edges.output.radii,
    output:
        pdf="results/{scope}figures/{dataset}/deleted-edges.pdf",
        png=report(
            "results/{scope}figures/{dataset}/deleted-edges.png",
            caption="../report/deleted-edges.rst",
            category="Extensions",
            labels={"result": "deleted edges"},
        ),
    log:
        "results/logs/plot_edges/{scope}{dataset}.log",
    benchmark:
        "results/benchmarks/plot_edges/{scope}{dataset}.tsv"
    resources:
        **requests("plot_certified_accuracy"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "plot_edges", "--radii {input.radii:q} --dataset {wildcards.dataset} --pdf {output.pdf:q} --png {output.png:q}"
        )
