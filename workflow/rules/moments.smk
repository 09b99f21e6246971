"""The logits' moments by each method, and their errors."""


rule sample_reference:
    """Control-variate sampling, which the other methods are measured against."""
    input:
        dataset=DATASET,
        noise=NOISE,
        model=GCN_FILE,
    output:
        moments=f"results/{GCN}/moments/{REFERENCE}.npz",
    params:
        settings=settings_of("moments", "draws", "full_covariance_limit"),
        shard=shard_flag,
        device=given_device,
    log:
        f"results/logs/sample_reference/{GCN}.log",
    benchmark:
        f"results/benchmarks/sample_reference/{GCN}.tsv"
    resources:
        **requests("sample_reference"),
        device=DEVICE,
    conda:
        device_environment
    shell:
        run_script(
            "sample_reference",
            "--dataset {input.dataset:q} --noise {input.noise:q} --model {input.model:q} "
            "{params.settings:q} {params.shard:q} --out {output.moments:q}",
            on_device=True,
        )


rule propagate_moments:
    """Mean and per-node covariance by one expansion, with their errors."""
    wildcard_constraints:
        method="(?!sampling)[a-z0-9-]+",
    input:
        dataset=DATASET,
        noise=NOISE,
        model=GCN_FILE,
        reference=rules.sample_reference.output.moments,
    output:
        moments=f"results/{GCN}/moments/{{method}}.npz",
    params:
        settings=method_settings,
        shard=shard_flag,
        device=given_device,
    log:
        f"results/logs/propagate_moments/{GCN}/{{method}}.log",
    benchmark:
        f"results/benchmarks/propagate_moments/{GCN}/{{method}}.tsv"
    resources:
        **requests("propagate_moments"),
        device="cpu",
    conda:
        device_environment
    shell:
        run_script(
            "propagate_moments",
            "--dataset {input.dataset:q} --noise {input.noise:q} --model {input.model:q} "
            "--reference {input.reference:q} --method {wildcards.method} {params.settings:q} "
            "{params.shard:q} --out {output.moments:q}",
            on_device=True,
        )


use rule propagate_moments as propagate_dense with:
    wildcard_constraints:
        dataset="|".join(config["compute"]["dense_datasets"]) or "(?!)",
        method="(?!sampling)[a-z0-9-]+",
    resources:
        **requests("propagate_moments"),
        device=DEVICE,


use rule propagate_dense as sample_moments with:
    wildcard_constraints:
        method="sampling",


ruleorder: propagate_dense > propagate_moments
