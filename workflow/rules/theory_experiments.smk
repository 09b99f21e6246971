"""The lecture's datasets and experiments."""

GRAPHS, CLASSIFIER = "results/{dataset}/graphs.npz", "{dataset}/graph-{classifier}-{layers}"


rule read_graph_set:
    """A downloaded graph-classification dataset, as simple graphs."""
    wildcard_constraints:
        dataset="|".join(DOWNLOADS),
    input:
        file=downloaded_files,
    output:
        graphs=GRAPHS,
    params:
        checksum=pinned_checksums,
        sample=graph_sample,
    log:
        "results/logs/read_graph_set/{dataset}.log",
    benchmark:
        "results/benchmarks/read_graph_set/{dataset}.tsv"
    resources:
        **requests("read_graph_set"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "read_graph_set",
            "--name {wildcards.dataset} --file {input.file:q} --checksum {params.checksum} {params.sample:q} "
            "--out {output.graphs:q}",
        )


rule generate_graph_set:
    """Random graphs with random features and classes."""
    wildcard_constraints:
        dataset="|".join(RANDOM_SETS),
    output:
        graphs=GRAPHS,
    params:
        settings=random_set_settings,
    log:
        "results/logs/generate_graph_set/{dataset}.log",
    benchmark:
        "results/benchmarks/generate_graph_set/{dataset}.tsv"
    resources:
        **requests("generate_graph_set"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("generate_graph_set", "--name {wildcards.dataset} {params.settings:q} --out {output.graphs:q}")


rule count_unseparated:
    """The pairs of graphs that each test and each random model cannot tell apart."""
    input:
        file=downloaded_files,
    output:
        table="results/{dataset}/separation.csv",
    params:
        checksum=pinned_checksums,
        ks=["--ks", *THEORY["separation"]["ks"]],
        rounds=["--rounds", *THEORY["separation"]["rounds"]],
        settings=theory_settings("separation", "width", "draws") + flags(seed=NUMBER_SEED),
    log:
        "results/logs/count_unseparated/{dataset}.log",
    benchmark:
        "results/benchmarks/count_unseparated/{dataset}.tsv"
    resources:
        # k-WL is refused unless its estimate fits, which is up to 3 GB and far above what these graphs take.
        mem_mb=5200,
        runtime=requests("count_unseparated")["runtime"],
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "count_unseparated",
            "--name {wildcards.dataset} --file {input.file:q} --checksum {params.checksum} {params.ks} "
            "{params.rounds} {params.settings:q} --out {output.table:q}",
        )


rule cross_validate_gin:
    """GIN's accuracy after each epoch in each fold, with the epoch chosen by the test or a validation fold."""
    priority: 1  # The longest jobs.
    wildcard_constraints:
        protocol="published|validated",
    input:
        graphs=GRAPHS,
    output:
        curves="results/{dataset}/gin/{protocol}.npz",
    params:
        settings=theory_settings("gin") + flags(seed=NUMBER_SEED),
        device=given_device,
    log:
        "results/logs/cross_validate_gin/{dataset}/{protocol}.log",
    benchmark:
        "results/benchmarks/cross_validate_gin/{dataset}/{protocol}.tsv"
    resources:
        **requests("cross_validate_gin"),
        device=DEVICE,
    conda:
        device_environment
    shell:
        run_script(
            "cross_validate_gin",
            "--graphs {input.graphs:q} --name {wildcards.dataset} --protocol {wildcards.protocol} "
            "{params.settings:q} --out {output.curves:q}",
            on_device=True,
        )


rule train_classifier:
    """One of the lecture's GCNs or MPGNNs."""
    wildcard_constraints:
        classifier="gcn|mpgnn",
    input:
        graphs=GRAPHS,
    output:
        model=f"results/{CLASSIFIER}/weights.npz",
    params:
        settings=theory_settings("bounds", "hidden", "epochs", "learning_rate", "batch_size", "training_share"),
        seed=flags(seed=NUMBER_SEED),
        device=given_device,
    log:
        f"results/logs/train_classifier/{CLASSIFIER}.log",
    benchmark:
        f"results/benchmarks/train_classifier/{CLASSIFIER}.tsv"
    resources:
        **requests("train_classifier"),
        device=DEVICE,
    conda:
        device_environment
    shell:
        run_script(
            "train_classifier",
            "--graphs {input.graphs:q} --name {wildcards.dataset} --kind {wildcards.classifier} "
            "--layers {wildcards.layers} {params.settings:q} {params.seed} --out {output.model:q}",
            on_device=True,
        )


rule bound_classifiers:
    """Each model's bounds beside its measured errors and its weights' worst perturbation."""
    input:
        graphs=GRAPHS,
        models=expand(
            rules.train_classifier.output.model,
            classifier=["gcn", "mpgnn"],
            layers=THEORY["bounds"]["layers"],
            allow_missing=True,
        ),
    output:
        table="results/{dataset}/margin-bounds.csv",
    params:
        settings=theory_settings("bounds", "margin", "delta"),
    log:
        "results/logs/bound_classifiers/{dataset}.log",
    benchmark:
        "results/benchmarks/bound_classifiers/{dataset}.tsv"
    resources:
        **requests("bound_classifiers"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "bound_classifiers",
            "--graphs {input.graphs:q} --models {input.models:q} {params.settings:q} --out {output.table:q}",
        )
