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
        model=TRAINED_GCN_FILE,
    params:
        settings=gcn_settings,
        device=given_device,
    log:
        f"results/logs/train_gcn/{TRAINED_GCN}.log",
    benchmark:
        f"results/benchmarks/train_gcn/{TRAINED_GCN}.tsv"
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
        protocol="(?:-edgeless)?",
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


rule change_signs:
    """A trained model as it acts on features whose signs have changed since. The paper's tables seem to have such."""
    wildcard_constraints:
        dataset="|".join(SIGN_CHANGES),
        model=r"(?:gcn|sgc)-\d+-[a-z]+",
    input:
        model=f"results/{RUN}/{{model}}/model.safetensors",
    output:
        model=f"results/{RUN}/{{model}}-sign-changed/model.safetensors",
    params:
        signs=lambda wildcards: flags(signs=SIGN_CHANGES[wildcards.dataset]),
    log:
        f"results/logs/change_signs/{RUN}/{{model}}.log",
    benchmark:
        f"results/benchmarks/change_signs/{RUN}/{{model}}.tsv"
    resources:
        **requests("share_model"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("change_signs", "--model {input.model:q} {params.signs:q} --out {output.model:q}")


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
