"""Beyond the paper: a GCN on a dataset's raw bits, against an attacker who flips them."""


rule certify_bits:
    """For each test node, the number of flipped bits that `linear` proves, and the attack's."""
    input:
        raw="results/{dataset}/raw.npz",
        split="results/{dataset}/split.npz",
    output:
        radii="results/{dataset}/bits.npz",
    log:
        "results/logs/certify_bits/{dataset}.log",
    benchmark:
        "results/benchmarks/certify_bits/{dataset}.tsv"
    resources:
        **requests("certify_bits"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("certify_bits", "--raw {input.raw:q} --split {input.split:q} --out {output.radii:q}")


rule plot_bits:
    """Certified accuracy against the number of flipped bits."""
    input:
        radii=rules.certify_bits.output.radii,
    output:
        pdf="results/figures/{dataset}/flipped-bits.pdf",
        png=report(
            "results/figures/{dataset}/flipped-bits.png",
            caption="../report/flipped-bits.rst",
            category="Extensions",
            labels={"result": "flipped bits"},
        ),
    log:
        "results/logs/plot_bits/{dataset}.log",
    benchmark:
        "results/benchmarks/plot_bits/{dataset}.tsv"
    resources:
        **requests("plot_certified_accuracy"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "plot_bits", "--radii {input.radii:q} --dataset {wildcards.dataset} --pdf {output.pdf:q} --png {output.png:q}"
        )
