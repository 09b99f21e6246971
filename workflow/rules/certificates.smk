"""Certified radii."""


rule certify_theorem1:
    """Theorem 1's radii from one method's moments, as published and corrected."""
    input:
        dataset=DATASET,
        model=GCN_FILE,
        trained=TRAINED_GCN_FILE,
        moments=rules.propagate_moments.output.moments,
    output:
        radii=f"results/{GCN}/radii/theorem1-{{method}}.npz",
    params:
        delta=config["certificates"]["delta"],
    log:
        f"results/logs/certify_theorem1/{GCN}/{{method}}.log",
    benchmark:
        f"results/benchmarks/certify_theorem1/{GCN}/{{method}}.tsv"
    resources:
        **requests("certify_theorem1"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "certify_theorem1",
            "--dataset {input.dataset:q} --model {input.model:q} --trained {input.trained:q} "
            "--moments {input.moments:q} --delta {params.delta} --out {output.radii:q}",
        )


rule smooth_cohen:
    """Randomized smoothing at the noise's mean standard deviation."""
    input:
        dataset=DATASET,
        noise=NOISE,
        model=GCN_FILE,
    output:
        radii=f"results/{GCN}/radii/cohen.npz",
    params:
        delta=config["certificates"]["delta"],
        settings=flags(**config["certificates"]["smoothing"]),
        shard=shard_flag,
        device=given_device,
    log:
        f"results/logs/smooth_cohen/{GCN}.log",
    benchmark:
        f"results/benchmarks/smooth_cohen/{GCN}.tsv"
    resources:
        **requests("smooth_cohen"),
        device=DEVICE,
    conda:
        device_environment
    shell:
        run_script(
            "smooth_cohen",
            "--dataset {input.dataset:q} --noise {input.noise:q} --model {input.model:q} "
            "--delta {params.delta} {params.settings:q} {params.shard:q} --out {output.radii:q}",
            on_device=True,
        )
