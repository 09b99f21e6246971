"""The summary tables, and the paper's numbered tables cut from them."""


rule tabulate_accuracy:
    """A row for each GCN and linear SGC."""
    input:
        sgc=covered(SGC_FILE, repeats=accuracy_repeats, **PAPERS_SGCS),
        gcn=covered(GCN_FILE, repeats=accuracy_repeats),
    output:
        table=report(
            "results/{scope}tables/accuracy.csv",
            caption="../report/accuracy.rst",
            category="Summary tables",
            labels={"table": "accuracy"},
        ),
        each_seed="results/{scope}tables/seeds/accuracy.csv",
    params:
        averaged=flags(averaged_seeds=config["seeds"]) if PAPER_SEED else [],
    log:
        "results/logs/tabulate_accuracy/{scope}all.log",
    benchmark:
        "results/benchmarks/tabulate_accuracy/{scope}all.tsv"
    resources:
        **requests("tabulate_accuracy"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "tabulate_accuracy",
            '--models {input:q} --paper "$UAMP_ROOT/workflow/resources/paper/accuracy.csv" '
            "{params.averaged:q} --out {output.table:q} --each-seed {output.each_seed:q}",
        )


rule tabulate_moments:
    """A row for each model and moment method."""
    input:
        moments=covered(
            rules.propagate_moments.output.moments, method=calculations(config["moments"]["methods"]), **PAPERS_GCNS
        ),
    output:
        table=report(
            "results/{scope}tables/moments.csv",
            caption="../report/moments.rst",
            category="Summary tables",
            labels={"table": "moments"},
        ),
        each_seed="results/{scope}tables/seeds/moments.csv",
    params:
        methods=config["moments"]["methods"],
        calculations=calculations(config["moments"]["methods"]),
    log:
        "results/logs/tabulate_moments/{scope}all.log",
    benchmark:
        "results/benchmarks/tabulate_moments/{scope}all.tsv"
    resources:
        **requests("tabulate_moments"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "tabulate_moments",
            "--moments {input.moments:q} --methods {params.methods} --calculations {params.calculations} "
            '--paper "$UAMP_ROOT/workflow/resources/paper/moments.csv" --out {output.table:q} '
            "--each-seed {output.each_seed:q}",
        )


rule tabulate_radii:
    """A row for each model, source of moments and variant."""
    input:
        theorem1=covered(
            rules.certify_theorem1.output.radii, method=calculations(config["certificates"]["moments"]), **PAPERS_GCNS
        ),
        cohen=covered(rules.smooth_cohen.output.radii, **PAPERS_GCNS),
    output:
        table=report(
            "results/{scope}tables/radii.csv",
            caption="../report/radii.rst",
            category="Summary tables",
            labels={"table": "radii"},
        ),
        each_seed="results/{scope}tables/seeds/radii.csv",
    params:
        methods=config["certificates"]["moments"],
        calculations=calculations(config["certificates"]["moments"]),
    log:
        "results/logs/tabulate_radii/{scope}all.log",
    benchmark:
        "results/benchmarks/tabulate_radii/{scope}all.tsv"
    resources:
        **requests("tabulate_radii"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "tabulate_radii",
            "--theorem1 {input.theorem1:q} --cohen {input.cohen:q} --methods {params.methods} "
            '--calculations {params.calculations} --paper "$UAMP_ROOT/workflow/resources/paper/radii.csv" '
            "--out {output.table:q} --each-seed {output.each_seed:q}",
        )


rule tabulate_bounds:
    """A row for each linear SGC and variant."""
    input:
        bounds=covered(rules.evaluate_theorem6.output.bound, **PAPERS_SGCS),
    output:
        table=report(
            "results/{scope}tables/bounds.csv",
            caption="../report/bounds.rst",
            category="Summary tables",
            labels={"table": "bounds"},
        ),
        each_seed="results/{scope}tables/seeds/bounds.csv",
    log:
        "results/logs/tabulate_bounds/{scope}all.log",
    benchmark:
        "results/benchmarks/tabulate_bounds/{scope}all.tsv"
    resources:
        **requests("tabulate_bounds"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "tabulate_bounds",
            '--bounds {input.bounds:q} --paper "$UAMP_ROOT/workflow/resources/paper/bounds.csv" '
            "--out {output.table:q} --each-seed {output.each_seed:q}",
        )


rule tabulate_activated:
    """The same for the SGCs with an activation on their output, which the paper does not tabulate."""
    input:
        bounds=covered(rules.evaluate_theorem6.output.bound, activation=config["models"]["sgc_activations"]),
    output:
        table=report(
            "results/{scope}tables/bounds-activated.csv",
            caption="../report/bounds-activated.rst",
            category="Summary tables",
            labels={"table": "bounds-activated"},
        ),
        each_seed="results/{scope}tables/seeds/bounds-activated.csv",
    log:
        "results/logs/tabulate_activated/{scope}all.log",
    benchmark:
        "results/benchmarks/tabulate_activated/{scope}all.tsv"
    resources:
        **requests("tabulate_activated"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "tabulate_bounds",
            "--bounds {input.bounds:q} --out {output.table:q} --each-seed {output.each_seed:q}",
        )


rule tabulate_covering:
    """A row for each linear SGC and eps."""
    input:
        bounds=covered(rules.evaluate_theorem6.output.bound, activation="linear"),
    output:
        table=report(
            "results/{scope}tables/covering.csv",
            caption="../report/covering.rst",
            category="Summary tables",
            labels={"table": "covering"},
        ),
        each_seed="results/{scope}tables/seeds/covering.csv",
    log:
        "results/logs/tabulate_covering/{scope}all.log",
    benchmark:
        "results/benchmarks/tabulate_covering/{scope}all.tsv"
    resources:
        **requests("tabulate_covering"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "tabulate_covering",
            "--bounds {input.bounds:q} --out {output.table:q} --each-seed {output.each_seed:q}",
        )


rule tabulate_transductive:
    """A row for each dataset."""
    input:
        bounds=covered(
            rules.bound_test_error.output.bound,
            layers=config["transductive"]["layers"],
            activation=config["transductive"]["activation"],
        ),
    output:
        table=report(
            "results/{scope}tables/transductive.csv",
            caption="../report/transductive.rst",
            category="Extensions",
            labels={"result": "transductive"},
        ),
        each_seed="results/{scope}tables/seeds/transductive.csv",
    log:
        "results/logs/tabulate_transductive/{scope}all.log",
    benchmark:
        "results/benchmarks/tabulate_transductive/{scope}all.tsv"
    resources:
        **requests("tabulate_transductive"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "tabulate_transductive",
            "--bounds {input.bounds:q} --out {output.table:q} --each-seed {output.each_seed:q}",
        )


rule format_table:
    """One of the paper's numbered tables."""
    input:
        summary=summary_of_table,
    output:
        csv="results/{scope}tables/paper/table-{number}.csv",
        tex="results/{scope}tables/paper/table-{number}.tex",
        html=report(
            "results/{scope}tables/paper/table-{number}.html",
            caption="../report/table.rst",
            category="The paper's tables",
            labels=table_labels,
        ),
    params:
        kind=kind_of_table,
        source=source_of_table,
    log:
        "results/logs/format_table/{scope}{number}.log",
    benchmark:
        "results/benchmarks/format_table/{scope}{number}.tsv"
    resources:
        **requests("format_table"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "format_table",
            "--summary {input.summary:q} --number {wildcards.number} --source {params.source} "
            '--paper "$UAMP_ROOT/workflow/resources/paper/{params.kind}.csv" --csv {output.csv:q} '
            "--tex {output.tex:q} --html {output.html:q}",
        )


rule save_config:
    """The settings behind the tables, with every override applied."""
    output:
        config="results/{scope}tables/config.json",
    params:
        settings=resolved_config,
    log:
        "results/logs/save_config/{scope}all.log",
    benchmark:
        "results/benchmarks/save_config/{scope}all.tsv"
    resources:
        **requests("save_config"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script("save_config", "--settings {params.settings:q} --out {output.config:q}")
