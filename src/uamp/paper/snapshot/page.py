"""A page for a run's main tables and figures, with how and where it ran."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from uamp.paper.comparison.agreement import BOUNDED
from uamp.paper.comparison.verdicts import at_a_glance
from uamp.paper.names import ACTIVATION_NAMES, QUANTITIES
from uamp.paper.snapshot.provenance import copy_files, describe_run
from uamp.reporting.tables import markdown, read_csv, write_text

PAGE = """# Results of a run

`snakemake snapshot` wrote this folder. [Differences](../reproduction/differences.md) explains where
the results part from the paper's, and [Tables](../reproduction/tables.md) explains the columns.

{run}

## The paper's takeaways

The counts are cases in which the claim is true. [takeaways.csv](takeaways.csv) says what a case is, and
[Experiments](../reproduction/experiments.md#verdicts) how the counts give a verdict.

{takeaways}

## Agreement with the paper

`median` is the median absolute difference for shares and correlations, and for the rest the median of this
run's value over the paper's. A row is `close` within 0.015 for an accuracy, 0.02 for another share or a
correlation, and 7% for the rest. `noise` is the median difference that sampling and the print's rounding can
explain. [agreement.csv](agreement.csv) has the same by group of datasets.

{agreement}

## Certificates and the attack

The mean L2 radius for {activation}, over the correctly classified test nodes that the attack flips, with zero
for the uncertified. `cohen` is smoothing at the paper's sigma, and `cohen-tuned` at its best one, where its
vote loses some test accuracy. The last column is the median of `linear` over the attack.
[certificates.csv](certificates.csv) has every activation.

{certificates}

## Test error, and bounds on it

{transductive}

## Tables

{tables}

## Figures

{figures}
"""


def write_snapshot(files: Mapping[str, Path], runs: Path, benchmarks: Path, folder: Path) -> None:
    """Copy `files` into `folder` under their keys, and describe them in its README."""
    takeaways, agreement, certificates, transductive = (
        read_csv(files[f"{name}.csv"]) for name in ("takeaways", "agreement", "certificates", "transductive")
    )
    page = PAGE.format(
        run=describe_run(runs, benchmarks),
        activation=ACTIVATION_NAMES[certificates["activation"][0]],
        takeaways=markdown(at_a_glance(takeaways, "**{}**")),
        agreement=markdown(_overall(agreement)),
        certificates=markdown(_mean_radii(certificates)),
        transductive=markdown(transductive.filter(regex="^dataset$|_bound$|_test_error$")),
        tables=", ".join(f"[{name}]({name})" for name in files if not name.endswith(".png")),
        figures="\n\n".join(f"![{Path(name).stem}]({name})" for name in files if name.endswith(".png")),
    )
    copy_files(files, folder)
    write_text(page, folder / "README.md")


def _overall(agreement: pd.DataFrame) -> pd.DataFrame:
    """The agreement over all datasets. Times are left out: they compare two programs on two machines."""
    rows = agreement[(agreement["datasets"] == "all") & ~agreement["quantity"].str.startswith("seconds")]
    return pd.DataFrame(
        {
            "quantity": QUANTITIES[row.quantity],
            "rows": row.rows,
            "median": f"± {row.median_difference:.3f}"
            if row.quantity in BOUNDED
            else f"{row.median_ratio:.3f} times",
            "close": f"{row.close:.0%}",
            "noise": format(row.median_noise, ".3f" if row.quantity in BOUNDED else ".1%"),
            "close, given the noise": f"{row.close_given_noise:.0%}",
        }
        for row in rows.itertuples()
    )


def _mean_radii(certificates: pd.DataFrame) -> pd.DataFrame:
    """Each method's mean radius by dataset and depth, for the first activation."""
    rows = certificates[certificates["activation"] == certificates["activation"][0]].set_index(
        ["dataset", "layers"]
    )
    columns = {f"`{method}`": own["mean_radius"] for method, own in rows.groupby("method", sort=False)}
    closeness = rows[rows["method"] == "linear"]["median_over_attack"]
    tuned = rows[rows["method"] == "cohen-tuned"]
    columns |= {"best sigma": tuned["sigma"], "accuracy lost": tuned["accuracy_loss"].map("{:.3f}".format)}
    return pd.DataFrame(columns | {"`linear` / `attack`": closeness}).reset_index()
