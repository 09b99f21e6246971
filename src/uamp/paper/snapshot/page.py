"""A page for a run's main tables and figures, with how and where it ran."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from uamp.paper.comparison.agreement import BOUNDED
from uamp.paper.comparison.verdicts import IMPLEMENTATION, at_a_glance
from uamp.paper.names import ACTIVATION_NAMES, QUANTITIES
from uamp.paper.snapshot.provenance import write_folder
from uamp.reporting.tables import markdown, read_csv

PAGE = """# Results of a run

This run repeats the experiments of [the paper](https://openreview.net/forum?id=BcqtGTw9OZ), and adds proofs.
[Experiments](../reproduction/experiments.md) defines the data and the models, and
[Differences](../reproduction/differences.md) explains what does not agree.

## Agreement with the paper

`median` is the median difference for shares and correlations, and else the median of our value over the
paper's. A row is `close` within 0.015 for an accuracy, 0.02 for another share or a correlation, and 7% for
the rest. `as described` is that share without
[our inferences](../reproduction/differences.md#what-we-inferred). The last column also allows for sampling
noise and the print's rounding.

{agreement}

{comparisons}

## Certificates and the attack

The mean L2 radius for {activation}, over the correctly classified test nodes that the attack flips, with zero
for the uncertified. The first three methods hold under the noise, and the attack is without it. `cohen` is
smoothing at the paper's sigma, and `cohen-tuned` at its best one, where its vote loses some test accuracy.
The last column is the median of `linear` over the attack.

{certificates}

{extensions}

## Test error, and bounds on it

[Transductive bounds](../methods/transductive.md#use) explains the columns.

{transductive}

## The paper's takeaways

A [verdict](../reproduction/experiments.md#verdicts) counts the cases in which the claim is true.
[takeaways.csv](takeaways.csv) says what a case is, and adds the claims about the authors' implementation.

{takeaways}

## The paper's figures

{figures}

## Files

[Tables](../reproduction/tables.md) explains the columns of {files}.
"""

CAPTIONS = {
    "comparisons": {
        "accuracy-vs-paper": "Each model's accuracy, here and in the paper. Points on the line agree.",
        "moments-vs-paper": "The errors of the moments, and their times. Ours is the smaller below the line.",
        "radii-vs-paper": "The radii, for each model and source of moments.",
        "bounds-vs-paper": "The terms of Theorem 6, for each linear SGC.",
    },
    "extensions": {
        "certified-accuracy-overview": "Certified accuracy under noise. Smoothing certifies its majority "
        "vote, which is another classifier, so it can pass the attack on the model.",
        "ceilings": "How near the proofs come to the ceiling, which no proof under this noise can exceed. "
        "Each place is a model, named by its activation and its hidden layers.",
        "flipped-bits": "Proof and attack when single words of a document are switched on or off.",
        "deleted-edges": "Proof, attack and smoothing when edges are deleted.",
        "robust-training": "What each way of training does to the certified accuracy.",
    },
    "figures": {
        "figure-1": "Figure 1: each method's distance from the reference moments.",
        "figure-2": "Figure 2: Theorem 1's radii, with the constant, the time and the certified share.",
        "figure-3": "Figure 3: nodes with similar convolved features get similar outputs.",
    },
}


def write_snapshot(files: Mapping[str, Path], runs: Path, benchmarks: Path, folder: Path) -> None:
    takeaways, agreement, certificates, transductive = (
        read_csv(files[f"{name}.csv"]) for name in ("takeaways", "agreement", "certificates", "transductive")
    )
    pictures = {f"{name}.png" for captions in CAPTIONS.values() for name in captions}
    page = PAGE.format(
        activation=ACTIVATION_NAMES[certificates["activation"][0]],
        takeaways=markdown(at_a_glance(takeaways[takeaways["verdict"] != IMPLEMENTATION], "**{}**")),
        agreement=markdown(_overall(agreement)),
        certificates=markdown(_mean_radii(certificates)),
        transductive=markdown(transductive.filter(regex="^dataset$|_bound$|_test_error$")),
        files=", ".join(f"[{name}]({name})" for name in files if name not in pictures),
        **{section: _captioned(captions, files) for section, captions in CAPTIONS.items()},
    )
    write_folder(page, files, runs, benchmarks, folder)


def _captioned(captions: Mapping[str, str], files: Mapping[str, Path]) -> str:
    shown = {name: text for name, text in captions.items() if f"{name}.png" in files}
    return "\n\n".join(f"![{name}]({name}.png)\n\n*{text}*" for name, text in shown.items())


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
            "as described": f"{row.close_as_described:.0%}",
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
