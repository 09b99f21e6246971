"""The models."""

TRAINED = "|".join([*REAL, *OWN, "toy", "synthetic"])


rule train_gcn:
    """One GCN, trained on the noiseless features, with its accuracies."""
    wildcard_constraints:
        dataset=TRAINED,
    input:
        dataset=DATASET,
        split=SPLIT,
    output:
        model=GCN_FILE,
    params:
        settings=gcn_settings,
        device=given_device,
    log:
        f"results/logs/train_gcn/{GCN}.log",
    benchmark:
        f"results/benchmarks/train_gcn/{GCN}.tsv"
    resources:
        **requests("train_gcn"),
        device=DEVICE,
    conda:
        device_environment
    shell:
        run_script(
            "train_gcn",
            "--dataset {input.dataset:q} --split {input.split:q} --name {wildcards.dataset} "
            "--layers {wildcards.layers} --activation {wildcards.activation} {params.settings:q} "
            "--out {output.model:q}",
            on_device=True,
        )


rule train_sgc:
    """One SGC, trained inductively, with its accuracies."""
    wildcard_constraints:
        dataset=TRAINED,
    input:
        dataset=DATASET,
        split=SPLIT,
        unseen=unseen_graphs,
    output:
        model=SGC_FILE,
    params:
        settings=sgc_settings,
        edgeless=edgeless_flag,
        device=given_device,
    log:
        f"results/logs/train_sgc/{SGC}.log",
    benchmark:
        f"results/benchmarks/train_sgc/{SGC}.tsv"
    resources:
        **requests("train_sgc"),
        device=DEVICE,
    conda:
        device_environment
    shell:
        run_script(
            "train_sgc",
            "--dataset {input.dataset:q} --split {input.split:q} --unseen {input.unseen:q} "
            "--name {wildcards.dataset} --layers {wildcards.layers} --activation {wildcards.activation} "
            "{params.settings:q} {params.edgeless:q} --out {output.model:q}",
            on_device=True,
        )


rule share_model:
    """The synthetic datasets differ only in their noise, which training does not see."""
    wildcard_constraints:
        dataset="|".join(SYNTHETIC),
        model="[a-z0-9-]+",
    input:
        model="results/synthetic{repeat}/{model}/model.safetensors",
    output:
        model=f"results/{RUN}/{{model}}/model.safetensors",
    log:
        f"results/logs/share_model/{RUN}/{{model}}.log",
    benchmark:
        f"results/benchmarks/share_model/{RUN}/{{model}}.tsv"
    resources:
        **requests("share_model"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "share_model",
            "--model {input.model:q} --name {wildcards.dataset} --out {output.model:q}",
        )
