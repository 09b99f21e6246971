"""From a download or a generator to each dataset's dataset.npz, noise.npz and split.npz."""


rule download_file:
    """One file of a real dataset, kept only if its checksum matches."""
    localrule: True
    output:
        # A rerun keeps the file, and only checks it.
        file=update("results/{dataset}/download/{file}"),
    params:
        url=pinned("url"),
        sha256=pinned("sha256"),
    log:
        "results/logs/download_file/{dataset}/{file}.log",
    benchmark:
        "results/benchmarks/download_file/{dataset}/{file}.tsv"
    resources:
        **requests("download_file"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "download_file",
            "--url {params.url:q} --sha256 {params.sha256} --out {output.file:q} "
            '--mirror="$UAMP_MIRROR" --retries="$UAMP_RETRIES"',
            tracked=False,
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
    resources:
        **requests("read_dataset"),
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
        seed=NUMBER_SEED,
    log:
        "results/logs/generate_toy/toy.log",
    benchmark:
        "results/benchmarks/generate_toy/toy.tsv"
    resources:
        **requests("generate_synthetic"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("generate_toy", "--seed {params.seed} --out {output.raw:q}")


rule reduce_features:
    """The leading principal components of the raw features, with the authors' signs under their seed."""
    wildcard_constraints:
        dataset="|".join([*REAL, *OWN, "toy"]),
    input:
        raw="results/{dataset}/raw.npz",
    output:
        dataset=DATASET,
    params:
        components=components,
        signs=signs,
    log:
        f"results/logs/reduce_features/{RUN}.log",
    benchmark:
        f"results/benchmarks/reduce_features/{RUN}.tsv"
    resources:
        **requests("reduce_features"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "reduce_features",
            "--raw {input.raw:q} {params.components:q} {params.signs:q} --out {output.dataset:q}",
        )


rule generate_synthetic:
    """The planted partition of Appendix J.1."""
    wildcard_constraints:
        dataset="|".join([*SYNTHETIC, "synthetic"]),
    output:
        dataset=DATASET,
    params:
        settings=graph_settings,
    log:
        f"results/logs/generate_synthetic/{RUN}.log",
    benchmark:
        f"results/benchmarks/generate_synthetic/{RUN}.tsv"
    resources:
        **requests("generate_synthetic"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("generate_synthetic", "{params.settings:q} --out {output.dataset:q}")


use rule generate_synthetic as generate_unseen with:
    output:
        dataset=f"results/{RUN}/unseen/{{graph}}.npz",
    log:
        f"results/logs/generate_unseen/{RUN}/{{graph}}.log",
    benchmark:
        f"results/benchmarks/generate_unseen/{RUN}/{{graph}}.tsv"


rule inject_relative_noise:
    """Independent noise in proportion to each reduced feature."""
    wildcard_constraints:
        dataset="|".join([*REAL, "toy"]),
    input:
        dataset=DATASET,
    output:
        noise=NOISE,
    params:
        level=config["real_data"]["relative_noise"],
    log:
        f"results/logs/inject_relative_noise/{RUN}.log",
    benchmark:
        f"results/benchmarks/inject_relative_noise/{RUN}.tsv"
    resources:
        **requests("inject_relative_noise"),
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
        dataset=DATASET,
    output:
        noise=NOISE,
    params:
        settings=lambda wildcards: flags(**config["synthetic"]["noise"][wildcards.dataset]),
    log:
        f"results/logs/inject_synthetic_noise/{RUN}.log",
    benchmark:
        f"results/benchmarks/inject_synthetic_noise/{RUN}.tsv"
    resources:
        **requests("inject_synthetic_noise"),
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
        dataset=DATASET,
    output:
        split=SPLIT,
    params:
        family=family,
        share=training_share,
        seed=seed,
    log:
        f"results/logs/split_nodes/{RUN}.log",
    benchmark:
        f"results/benchmarks/split_nodes/{RUN}.tsv"
    resources:
        **requests("split_nodes"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "split_nodes",
            "--dataset {input.dataset:q} --family {params.family} --training-share {params.share} "
            "--seed {params.seed} --out {output.split:q}",
        )
