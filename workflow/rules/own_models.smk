"""Error bars and radii for the models in `own_models`, as the commands give them."""


rule propagate_own_model:
    """The outputs' means and covariances, by the method `auto`."""
    input:
        files=own_model_files,
    output:
        moments="results/own_models/{model}/moments.npz",
        table="results/own_models/{model}/nodes.csv",
        plot="results/own_models/{model}/outputs.png",
    params:
        flags=own_model_flags,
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
    """The radii by the entry's `certificate`, or else by `linear`."""
    input:
        files=own_model_files,
    output:
        table="results/own_models/{model}/radii.csv",
        plot="results/own_models/{model}/radii.png",
    params:
        flags=own_certificate_flags,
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


rule report_own_model:
    """One page on which predictions the noise can change, and why."""
    input:
        files=own_model_files,
    output:
        page="results/own_models/{model}/report.html",
    params:
        flags=own_report_flags,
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
        run_script("report_own_model", "{params.flags:q} {params.settings:q} --out {output.page:q}", shown=True)


rule own_models:
    """Error bars and a report for each of your own models, and proved radii for the classifiers."""
    input:
        expand(rules.report_own_model.output.page, model=config["own_models"]),
        expand(rules.propagate_own_model.output.moments, model=config["own_models"]),
        expand(
            rules.certify_own_model.output.table,
            model=[name for name, entry in config["own_models"].items() if not entry.get("regression")],
        ),
