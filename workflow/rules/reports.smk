"""One page on what the noise does to a trained model."""


rule report_model:
    """Which predictions the noise can change, and why."""
    input:
        dataset=DATASET,
        noise=NOISE,
        split=SPLIT,
        model=GCN_FILE,
    output:
        page=f"results/{GCN}/report.html",
    params:
        settings=settings_of("certificates", "delta"),
    log:
        f"results/logs/report_model/{GCN}.log",
    benchmark:
        f"results/benchmarks/report_model/{GCN}.tsv"
    resources:
        **requests("report_model"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "report_model",
            "--dataset {input.dataset:q} --noise {input.noise:q} --split {input.split:q} --model {input.model:q} "
            "{params.settings:q} --out {output.page:q}",
        )


rule reports:
    """A report for each model of your own datasets."""
    input:
        expand(
            rules.report_model.output.page,
            dataset=OWN,
            repeat="",
            protocol="",
            layers=config["models"]["layers"],
            activation=config["models"]["activations"],
        ),
