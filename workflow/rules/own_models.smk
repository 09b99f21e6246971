"""What the commands give for the models in `own_models`. An entry's keys are their flags."""


rule propagate_own_model:
    """The outputs' means and covariances, by the method `auto`."""
    input:
        files=own_model_files("propagate"),
    output:
        moments="results/own_models/{model}/moments.npz",
        table="results/own_models/{model}/nodes.csv",
        plot="results/own_models/{model}/outputs.png",
    params:
        flags=own_model_flags("propagate"),
    log:
        "results/logs/propagate_own_model/{model}.log",
    benchmark:
        "results/benchmarks/propagate_own_model/{model}.tsv"
    resources:
        **requests("own_model"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "propagate_own_model",
            "{params.flags:q} --out {output.moments:q} --table {output.table:q} --plot {output.plot:q}",
            shown=True,
        )


rule certify_own_model:
    """The radii by the entry's `certificate`, or else by the strongest method."""
    input:
        files=own_model_files("certify"),
    output:
        table="results/own_models/{model}/radii.csv",
        plot="results/own_models/{model}/radii.png",
    params:
        flags=own_model_flags("certify"),
        settings=settings_of("certificates", "delta"),
    log:
        "results/logs/certify_own_model/{model}.log",
    benchmark:
        "results/benchmarks/certify_own_model/{model}.tsv"
    resources:
        **requests("own_model"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "certify_own_model",
            "{params.flags:q} {params.settings:q} --out {output.table:q} --plot {output.plot:q}",
            shown=True,
        )


rule bound_own_model:
    """How low and how high each output can go."""
    input:
        files=own_model_files("range"),
    output:
        table="results/own_models/{model}/ranges.csv",
    params:
        flags=own_model_flags("range"),
        settings=settings_of("certificates", "delta"),
    log:
        "results/logs/bound_own_model/{model}.log",
    benchmark:
        "results/benchmarks/bound_own_model/{model}.tsv"
    resources:
        **requests("own_model"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("bound_own_model", "{params.flags:q} {params.settings:q} --out {output.table:q}", shown=True)


rule assess_own_model:
    """The probability that a limit is passed, or a label changes."""
    input:
        files=own_model_files("risk"),
    output:
        table="results/own_models/{model}/risks.csv",
    params:
        flags=own_model_flags("risk"),
    log:
        "results/logs/assess_own_model/{model}.log",
    benchmark:
        "results/benchmarks/assess_own_model/{model}.tsv"
    resources:
        **requests("own_model"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("assess_own_model", "{params.flags:q} --out {output.table:q}", shown=True)


rule explain_own_model:
    """Which measurement to improve."""
    input:
        files=own_model_files("explain"),
    output:
        table="results/own_models/{model}/measurements.csv",
    params:
        flags=own_model_flags("explain"),
    log:
        "results/logs/explain_own_model/{model}.log",
    benchmark:
        "results/benchmarks/explain_own_model/{model}.tsv"
    resources:
        **requests("own_model"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("explain_own_model", "{params.flags:q} --out {output.table:q}", shown=True)


rule calibrate_own_model:
    """Sets or intervals that hold the truth, from the held-out data of the entry's `calibration`."""
    input:
        files=own_model_files("calibrate"),
    output:
        calibration="results/own_models/{model}/calibration.npz",
    params:
        flags=own_model_flags("calibrate"),
    log:
        "results/logs/calibrate_own_model/{model}.log",
    benchmark:
        "results/benchmarks/calibrate_own_model/{model}.tsv"
    resources:
        **requests("own_model"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("calibrate_own_model", "{params.flags:q} --out {output.calibration:q}", shown=True)


rule predict_own_model:
    """Those sets or intervals for the entry's own features."""
    input:
        files=own_model_files("predict"),
        calibration=rules.calibrate_own_model.output.calibration,
    output:
        table="results/own_models/{model}/predictions.csv",
    params:
        flags=own_model_flags("predict"),
    log:
        "results/logs/predict_own_model/{model}.log",
    benchmark:
        "results/benchmarks/predict_own_model/{model}.tsv"
    resources:
        **requests("own_model"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "predict_own_model",
            "{params.flags:q} --calibration {input.calibration:q} --out {output.table:q}",
            shown=True,
        )


rule report_own_model:
    """One page on which predictions the noise can change, and why."""
    input:
        files=own_model_files("report"),
        calibration=own_calibration,
    output:
        page="results/own_models/{model}/report.html",
    params:
        flags=own_model_flags("report"),
        settings=settings_of("certificates", "delta"),
    log:
        "results/logs/report_own_model/{model}.log",
    benchmark:
        "results/benchmarks/report_own_model/{model}.tsv"
    resources:
        **requests("own_model"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "report_own_model",
            "{params.flags:q} {params.settings:q} --calibration {input.calibration:q} --out {output.page:q}",
            shown=True,
        )


rule own_models:
    """For each of your own models, a report and all that its entry has the keys for."""
    input:
        expand(rules.report_own_model.output.page, model=OWN_MODELS),
        expand(rules.propagate_own_model.output.moments, model=OWN_MODELS),
        expand(
            rules.certify_own_model.output.table,
            model={name for name, entry in OWN_MODELS.items() if not entry.get("regression")} | {*own_models_with(*LIMITS)},
        ),
        expand(rules.bound_own_model.output.table, model=own_models_with(*WITHIN)),
        expand(rules.assess_own_model.output.table, model=own_models_with(*LIMITS, "risk")),
        expand(rules.explain_own_model.output.table, model=own_models_with(*ON_FEATURES, "missing")),
        expand(rules.predict_own_model.output.table, model=own_models_with("calibration")),
