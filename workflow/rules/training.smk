"""The models."""


rule train_gcn:
    """One GCN, trained on the noiseless features, with its accuracies."""
    input:
        dataset="results/{dataset}/dataset.npz",
        split=rules.split_nodes.output.split,
    output:
        model=f"results/{MODEL}/model.safetensors",
    params:
        family=family,
        settings=training_settings,
    log:
        f"results/logs/train_gcn/{MODEL}.log",
    benchmark:
        f"results/benchmarks/train_gcn/{MODEL}.tsv"
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "train_gcn",
            "--dataset {input.dataset:q} --split {input.split:q} --name {wildcards.dataset} "
            "--family {params.family} --layers {wildcards.layers} --activation {wildcards.activation} "
            "{params.settings:q} --out {output.model:q}",
        )
