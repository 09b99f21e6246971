"""From an entry of `own_datasets` to its raw.npz and noise.npz. The other stages treat it like a real dataset."""


rule read_own_dataset:
    """The graph, raw features and labels from the user's files."""
    wildcard_constraints:
        dataset=OWN_PATTERN,
    input:
        files=own_files,
    output:
        raw="results/{dataset}/raw.npz",
    params:
        files=own_file_flags,
        undirected=own_undirected,
        layout=own_layout,
    log:
        "results/logs/read_own_dataset/{dataset}.log",
    benchmark:
        "results/benchmarks/read_own_dataset/{dataset}.tsv"
    resources:
        **requests("read_dataset"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "read_own_dataset",
            "{params.files:q} --undirected {params.undirected} {params.layout:q} --out {output.raw:q}",
            shown=True,
        )


rule inject_own_noise:
    """Independent noise, absolute or relative, from one value or from a file."""
    wildcard_constraints:
        dataset=OWN_PATTERN,
    input:
        dataset=DATASET,
        file=own_noise_file,
    output:
        noise=NOISE,
    params:
        settings=own_noise_settings,
        layout=own_layout,
    log:
        f"results/logs/inject_own_noise/{RUN}.log",
    benchmark:
        f"results/benchmarks/inject_own_noise/{RUN}.tsv"
    resources:
        **requests("read_dataset"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "inject_own_noise",
            "--dataset {input.dataset:q} {params.settings:q} {params.layout:q} --out {output.noise:q}",
            shown=True,
        )
