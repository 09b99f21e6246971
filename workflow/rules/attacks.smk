"""Beyond the paper: every certificate and an attack on the same test nodes."""


rule choose_test_nodes:
    """All test nodes, or a seeded sample of them."""
    input:
        split=SPLIT,
    output:
        nodes=f"results/{RUN}/test-nodes.npz",
    params:
        sample=test_sample,
    log:
        f"results/logs/choose_test_nodes/{RUN}.log",
    benchmark:
        f"results/benchmarks/choose_test_nodes/{RUN}.tsv"
    resources:
        **requests("choose_test_nodes"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "choose_test_nodes",
            "--split {input.split:q} --dataset {wildcards.dataset} {params.sample:q} --out {output.nodes:q}",
        )


rule certify_nodes:
    """`linear` and the two estimates."""
    input:
        dataset=DATASET,
        noise=NOISE,
        model=GCN_FILE,
        nodes=rules.choose_test_nodes.output.nodes,
    output:
        radii=f"results/{GCN}/radii/certificates.npz",
    params:
        delta=config["certificates"]["delta"],
        shard=shard_flag,
    log:
        f"results/logs/certify_nodes/{GCN}.log",
    benchmark:
        f"results/benchmarks/certify_nodes/{GCN}.tsv"
    resources:
        **requests("certify_nodes"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "certify_nodes",
            "--dataset {input.dataset:q} --noise {input.noise:q} --model {input.model:q} "
            "--nodes {input.nodes:q} --delta {params.delta} {params.shard:q} --out {output.radii:q}",
        )


rule attack_nodes:
    """The smallest flipping perturbation that the attack finds."""
    input:
        dataset=DATASET,
        model=GCN_FILE,
        nodes=rules.choose_test_nodes.output.nodes,
    output:
        radii=f"results/{GCN}/radii/attack.npz",
    params:
        shard=shard_flag,
    log:
        f"results/logs/attack_nodes/{GCN}.log",
    benchmark:
        f"results/benchmarks/attack_nodes/{GCN}.tsv"
    resources:
        **requests("attack_nodes"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "attack_nodes",
            "--dataset {input.dataset:q} --model {input.model:q} --nodes {input.nodes:q} "
            "{params.shard:q} --out {output.radii:q}",
        )


rule smooth_tuned:
    """Randomized smoothing at its best sigma, which is chosen on the training nodes."""
    input:
        dataset=DATASET,
        noise=NOISE,
        split=SPLIT,
        model=GCN_FILE,
        nodes=rules.choose_test_nodes.output.nodes,
    output:
        radii=f"results/{GCN}/radii/cohen-tuned.npz",
    params:
        delta=config["certificates"]["delta"],
        settings=flags(**config["certificates"]["smoothing"], **config["tuned_smoothing"]),
        shard=shard_flag,
        device=given_device,
    log:
        f"results/logs/smooth_tuned/{GCN}.log",
    benchmark:
        f"results/benchmarks/smooth_tuned/{GCN}.tsv"
    resources:
        **requests("smooth_tuned"),
        device=DEVICE,
    conda:
        device_environment
    shell:
        run_script(
            "smooth_tuned",
            "--dataset {input.dataset:q} --noise {input.noise:q} --split {input.split:q} --model {input.model:q} "
            "--nodes {input.nodes:q} --delta {params.delta} {params.settings:q} {params.shard:q} "
            "--out {output.radii:q}",
            on_device=True,
        )


rule tabulate_certificates:
    """A row for each model and method. It fails if a proved radius exceeds an attack."""
    input:
        certificates=covered(rules.certify_nodes.output.radii),
        cohen=covered(rules.smooth_cohen.output.radii),
        attacks=covered(rules.attack_nodes.output.radii),
        tuned=covered(rules.smooth_tuned.output.radii),
    output:
        table=report(
            "results/{scope}tables/certificates.csv",
            caption="../report/certificates.rst",
            category="Extensions",
            labels={"result": "certificates"},
        ),
        each_seed="results/{scope}tables/seeds/certificates.csv",
    log:
        "results/logs/tabulate_certificates/{scope}all.log",
    benchmark:
        "results/benchmarks/tabulate_certificates/{scope}all.tsv"
    resources:
        **requests("tabulate_certificates"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "tabulate_certificates",
            "--certificates {input.certificates:q} --cohen {input.cohen:q} --attacks {input.attacks:q} "
            "--tuned {input.tuned:q} --out {output.table:q} --each-seed {output.each_seed:q}",
        )


rule plot_certified_accuracy:
    """Certified accuracy against the radius for each model, at the first seed."""
    input:
        certificates=covered(rules.certify_nodes.output.radii, first_seed),
        cohen=covered(rules.smooth_cohen.output.radii, first_seed),
        attacks=covered(rules.attack_nodes.output.radii, first_seed),
        tuned=covered(rules.smooth_tuned.output.radii, first_seed),
    output:
        pdf="results/{scope}figures/certified-accuracy.pdf",
        png=report(
            "results/{scope}figures/certified-accuracy.png",
            caption="../report/certified-accuracy.rst",
            category="Extensions",
            labels={"result": "certified accuracy"},
        ),
        overview="results/{scope}figures/certified-accuracy-overview.png",
    log:
        "results/logs/plot_certified_accuracy/{scope}all.log",
    benchmark:
        "results/benchmarks/plot_certified_accuracy/{scope}all.tsv"
    resources:
        **requests("plot_certified_accuracy"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "plot_certified_accuracy",
            "--certificates {input.certificates:q} --cohen {input.cohen:q} --attacks {input.attacks:q} "
            "--tuned {input.tuned:q} --pdf {output.pdf:q} --png {output.png:q} --overview {output.overview:q}",
        )
