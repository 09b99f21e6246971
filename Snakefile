"""Graph neural networks under feature noise. results/README.md maps the outputs."""

from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

ROOT = Path(workflow.basedir)


configfile: ROOT / "config.yaml"


report: "workflow/report/overview.rst"


include: "workflow/rules/config.smk"
include: "workflow/rules/common.smk"
include: "workflow/rules/commands.smk"
include: "workflow/rules/requests.smk"
include: "workflow/rules/progress.smk"
include: "workflow/rules/calls.smk"
include: "workflow/rules/selection.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/own_data.smk"
include: "workflow/rules/own_flags.smk"
include: "workflow/rules/own_models.smk"
include: "workflow/rules/signs.smk"
include: "workflow/rules/training.smk"
include: "workflow/rules/moments.smk"
include: "workflow/rules/certificates.smk"
include: "workflow/rules/attacks.smk"
include: "workflow/rules/ceilings.smk"
include: "workflow/rules/bits.smk"
include: "workflow/rules/edges.smk"
include: "workflow/rules/robust_training.smk"
include: "workflow/rules/shards.smk"
include: "workflow/rules/generalization.smk"
include: "workflow/rules/tables.smk"
include: "workflow/rules/figures.smk"
include: "workflow/rules/reports.smk"
include: "workflow/rules/comparison.smk"
include: "workflow/rules/theory_experiments.smk"
include: "workflow/rules/theory_results.smk"
include: "workflow/rules/snapshot.smk"


rule all:
    """The whole paper on the configured datasets: tables, figures and the comparison."""
    default_target: True
    input:
        paper_outputs(""),
        first_reports(""),


rule extensions:
    """What goes beyond the paper: certificates that are proofs, and bounds that say something."""
    input:
        extension_outputs(""),


rule signs:
    """The search for the signs of the singular vectors, whose result the project stores."""
    input:
        expand(rules.find_signs.output.evidence, dataset=[name for name in config["datasets"] if name in REAL]),


rule theory:
    """The lecture's experiments: Weisfeiler-Leman, GIN and PAC-Bayes bounds."""
    input:
        THEORY_OUTPUTS,


rule demo:
    """Every stage of both on small generated data, with no network."""
    input:
        paper_outputs("demo/"),
        extension_outputs("demo/"),
        first_reports("demo/"),
