"""The summary tables: of a full run in results/tables, and of the demo in results/demo."""


rule tabulate_accuracy:
    """A row for each model."""
    input:
        models=for_each_model(rules.train_gcn.output.model),
    output:
        table="results/{scope}/accuracy.csv",
    log:
        "results/logs/tabulate_accuracy/{scope}.log",
    benchmark:
        "results/benchmarks/tabulate_accuracy/{scope}.tsv"
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "tabulate_accuracy",
            "--models {input.models:q} "
            '--paper "$UAMP_ROOT/workflow/resources/paper/accuracy.csv" --out {output.table:q}',
        )


rule tabulate_moments:
    """A row for each model and moment method."""
    input:
        moments=for_each_model(
            rules.propagate_moments.output.moments, method=calculations(config["moments"]["methods"])
        ),
    output:
        table="results/{scope}/moments.csv",
    params:
        methods=config["moments"]["methods"],
        calculations=calculations(config["moments"]["methods"]),
    log:
        "results/logs/tabulate_moments/{scope}.log",
    benchmark:
        "results/benchmarks/tabulate_moments/{scope}.tsv"
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "tabulate_moments",
            "--moments {input.moments:q} "
            "--methods {params.methods} --calculations {params.calculations} "
            '--paper "$UAMP_ROOT/workflow/resources/paper/moments.csv" --out {output.table:q}',
        )


rule tabulate_radii:
    """A row for each model, source of moments and variant."""
    input:
        theorem1=for_each_model(
            rules.certify_theorem1.output.radii, method=calculations(config["certificates"]["moments"])
        ),
        cohen=for_each_model(rules.smooth_cohen.output.radii),
    output:
        table="results/{scope}/radii.csv",
    params:
        methods=config["certificates"]["moments"],
        calculations=calculations(config["certificates"]["moments"]),
    log:
        "results/logs/tabulate_radii/{scope}.log",
    benchmark:
        "results/benchmarks/tabulate_radii/{scope}.tsv"
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "tabulate_radii",
            "--theorem1 {input.theorem1:q} --cohen {input.cohen:q} "
            "--methods {params.methods} --calculations {params.calculations} "
            '--paper "$UAMP_ROOT/workflow/resources/paper/radii.csv" --out {output.table:q}',
        )


rule save_config:
    """The settings behind the tables, with every override applied."""
    output:
        config="results/{scope}/config.json",
    params:
        settings=resolved_config,
    log:
        "results/logs/save_config/{scope}.log",
    benchmark:
        "results/benchmarks/save_config/{scope}.tsv"
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("save_config", "--settings {params.settings:q} --out {output.config:q}")
