"""This run's results beside the paper's."""

from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy
from scipy import special

from uamp.generalization.inductive.theorem6 import Theorem6
from uamp.paper.models.setup import DESCRIBED, PAPER, PROTOCOLS
from uamp.paper.names import LARGE, QUANTITIES, SMALL, SYNTHETIC
from uamp.paper.tables.summary import keys_of

# These lie between 0 and 1, and are compared by difference. All others are compared by ratio.
BOUNDED = ["test_accuracy", "train_accuracy", "certified_thm1", "certified_cohen", "spearman", "pearson"]
PRINTED_TO = 0.005  # The paper rounds the BOUNDED quantities to two decimals.

# What counts as close: a difference for BOUNDED quantities, and a share of the paper's value for the others.
TOLERANCES = dict.fromkeys(BOUNDED, 0.02) | {"test_accuracy": 0.015, "train_accuracy": 0.015}
RELATIVE_TOLERANCE = 0.07

GROUPS = {
    "synthetic": SYNTHETIC,
    "small": SMALL,
    "large": LARGE,
    "large and synthetic": LARGE + SYNTHETIC,
    "all": SYNTHETIC + SMALL + LARGE,
}


def published_variant(table: pd.DataFrame) -> pd.DataFrame:
    """The rows to compare with the paper. A protocol that we inferred replaces the described one."""
    rows = table[table["variant"] == "published"] if "variant" in table else table
    if "protocol" not in rows:
        return rows
    cases = [key for key in keys_of(rows) if key != "protocol"]
    ranked = rows.assign(rank=rows["protocol"].map(PROTOCOLS.index))
    return rows[ranked["rank"] == ranked.groupby(cases, dropna=False)["rank"].transform("max")]


def printed_rounding(path: Path) -> pd.DataFrame:
    """Half a unit of the last digit, for each result in one of the paper's tables."""
    text = pd.read_csv(path, dtype=str).filter(items=QUANTITIES)
    return text.map(lambda cell: 10.0 ** int(Decimal(cell).as_tuple().exponent) / 2, na_action="ignore")


def quantities_of(comparison: pd.DataFrame) -> list[str]:
    return [name for name in QUANTITIES if f"{name}_paper" in comparison]


def side_by_side(
    each_seed: pd.DataFrame, paper: pd.DataFrame, rounding: pd.DataFrame | None = None
) -> pd.DataFrame:
    """For each of the paper's rows that was run: our values, the paper's, and their noise and rounding.

    The value here is that of the seed `paper`, or without it the mean over the seeds. `X_as_described` is
    that without any protocol of our own inference.
    """
    compared = _compared(each_seed, paper, rounding)
    described = each_seed[each_seed["protocol"] == DESCRIBED] if "protocol" in each_seed else each_seed
    keys, names = keys_of(paper), quantities_of(compared)
    unchanged = _compared(described, paper, rounding).set_index(keys)[names].add_suffix("_as_described")
    return compared.join(unchanged, on=keys)


def _compared(each_seed: pd.DataFrame, paper: pd.DataFrame, rounding: pd.DataFrame | None) -> pd.DataFrame:
    keys, quantities = keys_of(paper), [name for name in QUANTITIES if name in paper]
    ours = published_variant(each_seed).reset_index(drop=True)
    noises = _sampling_noise(ours)
    ours = (
        ours.filter(items=[*keys, "protocol", *quantities])
        .join(noises)
        .assign(own=ours.get("seed", pd.Series(0, ours.index)) == PAPER)
    )
    theirs = paper if rounding is None else paper.join(rounding.add_suffix("_rounding"))
    # An SGC has no activation, and a column of nothing but SGCs is read as numbers.
    ours, theirs = (table.astype(dict.fromkeys(keys, object)) for table in (ours, theirs))
    rows = theirs.merge(ours, on=keys, suffixes=("_paper", ""))
    case = ["table", *keys, *rows.filter(items=["protocol"])]

    def grouped(kept: pd.Series) -> DataFrameGroupBy:
        values = rows.drop(columns=case).astype(float).where(kept, axis="index")
        return values.groupby([rows[key] for key in case], sort=False, dropna=False)

    groups = rows.groupby(case, sort=False, dropna=False)
    shown, numbered = grouped(rows["own"] | ~groups["own"].transform("any")).mean(), grouped(~rows["own"])
    columns = {"seeds": groups.size()}
    for name in quantities:
        published, mean, sd = shown[f"{name}_paper"], numbered[name].mean(), numbered[name].std()
        columns |= {name: shown[name], f"{name}_paper": published}
        columns |= dict(shown.filter(items=[f"{name}_rounding", f"{name}_noise"]).items())
        columns |= {f"{name}_mean": mean, f"{name}_sd": sd}
        if name in BOUNDED:
            columns[f"{name}_within_seed_noise"] = within_seed_noise(
                mean - published, sd, numbered[name].count()
            )
    if "rhs" in quantities:
        terms = zip(*(columns[f"{name}_paper"] for name in ("C", "M", "K", "chi")), strict=True)
        bounds = [
            Theorem6(lipschitz=c, diameter=m, cells=k, colours=int(n), sample_size=int(n)).bound
            for c, m, k, n in terms
        ]
        columns["rhs_from_paper_terms"] = pd.Series(bounds, groups.size().index, float)
    return pd.DataFrame(columns).reset_index()


def _sampling_noise(ours: pd.DataFrame) -> pd.DataFrame:
    """`X_noise`: how far sampling alone can put X from the paper's value, which is as noisy as ours."""
    if "reference_se_mean_l2" in ours:
        # Two errors differ by at most the distance between their references.
        return np.sqrt(2) * _reference_errors(ours).add_suffix("_noise")
    # Two standard errors of the difference cover 95%.
    return 2 * np.sqrt(2) * ours.filter(regex="_se$").rename(columns=lambda name: f"{name[:-3]}_noise")


def _reference_errors(moments: pd.DataFrame) -> pd.DataFrame:
    """The reference's standard errors. For W2, plain sampling's error is scaled as the covariances' is."""
    errors = moments.filter(like="reference_se_").rename(
        columns=lambda name: name.removeprefix("reference_se_")
    )
    plain = (moments["w2"] / moments["node_cov_frobenius"]).where(moments["method"] == "sampling")
    model = [moments[key] for key in ("dataset", "layers", "activation", "seed")]
    return errors.assign(w2=plain.groupby(model).transform("max") * errors["node_cov_frobenius"])


def within_seed_noise(difference: pd.Series, sd: pd.Series, seeds: pd.Series) -> pd.Series:
    """Whether the paper's value is in Student's 95% prediction interval for a new seed. Needs two seeds."""
    margin = special.stdtrit(seeds - 1, 0.975) * sd * np.sqrt(1 + 1 / seeds) + PRINTED_TO
    return (difference.abs() <= margin).astype("boolean").mask(seeds < 2)


def agreement(comparisons: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """For each quantity and group of datasets: the median distance from the paper, and the close rows."""
    rows = [
        {"table": kind, "quantity": name, "datasets": group, **_agreement(cases, name)}
        for kind, comparison in comparisons.items()
        for name in quantities_of(comparison)
        for group, datasets in GROUPS.items()
        if len(cases := comparable(comparison[comparison["dataset"].isin(datasets)], name))
    ]
    columns = [
        "table",
        "quantity",
        "datasets",
        "rows",
        "median_difference",
        "median_ratio",
        "within_seed_noise",
        "close",
        "close_as_described",
        "close_given_noise",
        "median_noise",
    ]
    return pd.DataFrame(rows, columns=columns)


def comparable(comparison: pd.DataFrame, name: str) -> pd.DataFrame:
    """The rows with both values, and for a ratio with both positive."""
    values = comparison[[name, f"{name}_paper"]]
    return comparison[(values.notna() if name in BOUNDED else values > 0).all(axis="columns")]


def blur(cases: pd.DataFrame, name: str) -> pd.Series:
    """The difference from the paper that sampling and the print's rounding can explain."""
    return cases.filter(items=[f"{name}_noise", f"{name}_rounding"]).sum(axis="columns")


def close_shares(cases: pd.DataFrame, name: str) -> dict[str, float]:
    """The share of rows within the tolerance, and within the tolerance plus `blur`."""
    theirs = cases[f"{name}_paper"]
    excess = (cases[name] - theirs).abs() - TOLERANCES.get(name, RELATIVE_TOLERANCE * theirs)
    return {"close": (excess <= 0).mean(), "close_given_noise": (excess <= blur(cases, name)).mean()}


def _agreement(cases: pd.DataFrame, name: str) -> dict[str, float]:
    ours, theirs = cases[name], cases[f"{name}_paper"]
    described = close_shares(cases.assign(**{name: cases[f"{name}_as_described"]}), name)["close"]
    shared = {"rows": len(cases), **close_shares(cases, name), "close_as_described": described}
    if name not in BOUNDED:
        return shared | {
            "median_ratio": (ours / theirs).median(),
            "median_noise": (blur(cases, name) / theirs).median(),
        }
    return shared | {
        "median_difference": (ours - theirs).abs().median(),
        "within_seed_noise": cases[f"{name}_within_seed_noise"].astype(float).mean(skipna=False),
        "median_noise": blur(cases, name).median(),
    }
