"""Moments and certified radii of GCNs under feature noise. results/README.md maps the outputs."""

from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

ROOT = Path(workflow.basedir)


configfile: ROOT / "config.yaml"


include: "workflow/rules/config.smk"
include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/training.smk"
include: "workflow/rules/moments.smk"
include: "workflow/rules/certificates.smk"
include: "workflow/rules/tables.smk"


SUMMARY = ["accuracy.csv", "moments.csv", "radii.csv", "config.json"]


rule all:
    """The paper's experiments on the configured datasets."""
    default_target: True
    input:
        expand("results/tables/{file}", file=SUMMARY),


rule demo:
    """The same stages on small generated data, with no network."""
    input:
        expand("results/demo/{file}", file=SUMMARY),
