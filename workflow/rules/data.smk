"""From a download or a generator to each dataset's dataset.npz, noise.npz and split.npz."""


rule download_file:
    """One file of a real dataset, kept only if its checksum matches."""
    localrule: True
    output:
        file="results/{dataset}/download/{file}",
    params:
        url=pinned("url"),
        sha256=pinned("sha256"),
    log:
        "results/logs/download_file/{dataset}/{file}.log",
    benchmark:
        "results/benchmarks/download_file/{dataset}/{file}.tsv"
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "download_file",
            "--url {params.url:q} --sha256 {params.sha256} --out {output.file:q} "
            '--mirror="$UAMP_MIRROR" --retries="$UAMP_RETRIES"',
        )


rule read_dataset:
    """The graph, raw features and labels from the downloaded files."""
    wildcard_constraints:
        dataset="|".join(REAL),
    input:
        files=downloaded_files,
    output:
        raw="results/{dataset}/raw.npz",
    params:
        checksums=pinned_checksums,
    log:
        "results/logs/read_dataset/{dataset}.log",
    benchmark:
        "results/benchmarks/read_dataset/{dataset}.tsv"
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "read_dataset",
            "--name {wildcards.dataset} --files {input.files:q} "
            "--checksums {params.checksums:q} --out {output.raw:q}",
        )


rule generate_toy:
    """The demo's stand-in for a downloaded dataset."""
    output:
        raw="results/toy/raw.npz",
    params:
        seed=config["seed"],
    log:
        "results/logs/generate_toy/toy.log",
    benchmark:
        "results/benchmarks/generate_toy/toy.tsv"
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("generate_toy", "--seed {params.seed} --out {output.raw:q}")


rule reduce_features:
    """The leading principal components of the raw features."""
    wildcard_constraints:
        dataset="|".join([*REAL, "toy"]),
    input:
        raw="results/{dataset}/raw.npz",
    output:
        dataset="results/{dataset}/dataset.npz",
    params:
        components=config["real_data"]["components"],
    log:
        "results/logs/reduce_features/{dataset}.log",
    benchmark:
        "results/benchmarks/reduce_features/{dataset}.tsv"
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "reduce_features",
            "--raw {input.raw:q} --components {params.components} --out {output.dataset:q}",
        )


rule generate_synthetic:
    """The planted partition of Appendix J.1."""
    wildcard_constraints:
        dataset="|".join(SYNTHETIC),
    output:
        dataset="results/{dataset}/dataset.npz",
    params:
        settings=flags(**config["synthetic"]["graph"], seed=config["seed"]),
    log:
        "results/logs/generate_synthetic/{dataset}.log",
    benchmark:
        "results/benchmarks/generate_synthetic/{dataset}.tsv"
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("generate_synthetic", "{params.settings:q} --out {output.dataset:q}")


rule inject_relative_noise:
    """Independent noise in proportion to each reduced feature."""
    wildcard_constraints:
        dataset="|".join([*REAL, "toy"]),
    input:
        dataset="results/{dataset}/dataset.npz",
    output:
        noise="results/{dataset}/noise.npz",
    params:
        level=config["real_data"]["relative_noise"],
    log:
        "results/logs/inject_relative_noise/{dataset}.log",
    benchmark:
        "results/benchmarks/inject_relative_noise/{dataset}.tsv"
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "inject_relative_noise",
            "--dataset {input.dataset:q} --level {params.level} --out {output.noise:q}",
        )


rule inject_synthetic_noise:
    """Independent, correlated or graph-coupled noise."""
    wildcard_constraints:
        dataset="|".join(SYNTHETIC),
    input:
        dataset="results/{dataset}/dataset.npz",
    output:
        noise="results/{dataset}/noise.npz",
    params:
        settings=lambda wildcards: flags(**config["synthetic"]["noise"][wildcards.dataset]),
    log:
        "results/logs/inject_synthetic_noise/{dataset}.log",
    benchmark:
        "results/benchmarks/inject_synthetic_noise/{dataset}.tsv"
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "inject_synthetic_noise",
            "--dataset {input.dataset:q} {params.settings:q} --out {output.noise:q}",
        )


rule split_nodes:
    """The training nodes, which all of a dataset's models share."""
    input:
        dataset="results/{dataset}/dataset.npz",
    output:
        split="results/{dataset}/split.npz",
    params:
        family=family,
        share=training_share,
        seed=config["seed"],
    log:
        "results/logs/split_nodes/{dataset}.log",
    benchmark:
        "results/benchmarks/split_nodes/{dataset}.tsv"
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "split_nodes",
            "--dataset {input.dataset:q} --family {params.family} --training-share {params.share} "
            "--seed {params.seed} --out {output.split:q}",
        )
