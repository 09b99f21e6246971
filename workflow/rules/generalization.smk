"""FCD, and bounds on how the models generalize."""


rule compare_inputs:
    """FCD_1 over a seeded subset of pairs. The SGCs of one depth share it."""
    input:
        dataset=DATASET,
        unseen=unseen_graphs,
        noise=NOISE,
        model=f"results/{RUN}/sgc-{{layers}}-linear/model.safetensors",
    output:
        pairs=f"results/{RUN}/fcd-{{layers}}.npz",
    params:
        settings=settings_of("generalization", "pairs", "draws"),
    log:
        f"results/logs/compare_inputs/{RUN}/{{layers}}.log",
    benchmark:
        f"results/benchmarks/compare_inputs/{RUN}/{{layers}}.tsv"
    resources:
        **requests("compare_pairs"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "compare_inputs",
            "--graphs {input.dataset:q} {input.unseen:q} --noise {input.noise:q} --model {input.model:q} "
            "{params.settings:q} --out {output.pairs:q}",
        )


rule compare_pairs:
    """The W1 of an SGC's outputs beside FCD_1, over the same pairs."""
    input:
        dataset=DATASET,
        unseen=unseen_graphs,
        noise=NOISE,
        model=SGC_FILE,
        inputs=rules.compare_inputs.output.pairs,
    output:
        pairs=f"results/{SGC}/pairs.npz",
    log:
        f"results/logs/compare_pairs/{SGC}.log",
    benchmark:
        f"results/benchmarks/compare_pairs/{SGC}.tsv"
    resources:
        **requests("compare_pairs"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "compare_pairs",
            "--graphs {input.dataset:q} {input.unseen:q} --noise {input.noise:q} --model {input.model:q} "
            "--inputs {input.inputs:q} --out {output.pairs:q}",
        )


rule evaluate_theorem6:
    """Both sides of the bound, as published and corrected, and the covering numbers."""
    input:
        dataset=DATASET,
        split=SPLIT,
        unseen=unseen_graphs,
        noise=NOISE,
        model=SGC_FILE,
        pairs=rules.compare_pairs.output.pairs,
    output:
        bound=f"results/{SGC}/theorem6.npz",
    params:
        settings=settings_of("generalization", "eps", "delta", "draws"),
        covering_eps=config["generalization"]["covering_eps"],
    log:
        f"results/logs/evaluate_theorem6/{SGC}.log",
    benchmark:
        f"results/benchmarks/evaluate_theorem6/{SGC}.tsv"
    resources:
        **requests("evaluate_theorem6"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "evaluate_theorem6",
            "--dataset {input.dataset:q} --split {input.split:q} --unseen {input.unseen:q} "
            "--noise {input.noise:q} --model {input.model:q} --pairs {input.pairs:q} {params.settings:q} "
            "--covering-eps {params.covering_eps} --out {output.bound:q}",
        )


rule simulate_concentration:
    """Appendix H's inequality against simulated dependent samples."""
    output:
        table=report(
            "results/{scope}tables/concentration.csv",
            caption="../report/concentration.rst",
            category="Summary tables",
            labels={"table": "concentration"},
        ),
    params:
        delta=config["generalization"]["delta"],
        trials=flags(trials=config["generalization"]["concentration_trials"]),
        seed=NUMBER_SEED,
    log:
        "results/logs/simulate_concentration/{scope}all.log",
    benchmark:
        "results/benchmarks/simulate_concentration/{scope}all.tsv"
    resources:
        **requests("simulate_concentration"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "simulate_concentration",
            "--delta {params.delta} {params.trials:q} --seed {params.seed} --out {output.table:q}",
        )


rule bound_test_error:
    """Hold-out and PAC-Bayes bounds on the test error of a GCN under noise."""
    input:
        dataset=DATASET,
        split=SPLIT,
        noise=NOISE,
    output:
        bound=f"results/{GCN}/transductive.npz",
    params:
        training=gcn_settings,
        settings=settings_of("transductive", "prior_share", "delta", "draws"),
        device=given_device,
    log:
        f"results/logs/bound_test_error/{GCN}.log",
    benchmark:
        f"results/benchmarks/bound_test_error/{GCN}.tsv"
    resources:
        **requests("bound_test_error"),
        device=DEVICE,
    conda:
        device_environment
    shell:
        run_script(
            "bound_test_error",
            "--dataset {input.dataset:q} --split {input.split:q} --noise {input.noise:q} "
            "--name {wildcards.dataset} --layers {wildcards.layers} --activation {wildcards.activation} "
            "{params.training:q} {params.settings:q} --out {output.bound:q}",
            on_device=True,
        )
