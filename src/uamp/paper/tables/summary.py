"""The summary tables: one with a row for each seed, and one with the means over the seeds."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from uamp.paper.models.setup import DESCRIBED
from uamp.reporting.tables import write_csv

KEYS = ["dataset", "model", "layers", "activation", "protocol", "method", "variant", "eps"]


def keys_of(table: pd.DataFrame) -> list[str]:
    """The columns that say which case a row is about."""
    return [key for key in KEYS if key in table]


def write_summary(
    rows: Iterable[Mapping[str, Any]],
    paper: Path | None,
    out: Path,
    each_seed: Path,
    averaged_seeds: int | None = None,
) -> None:
    """Only the first `averaged_seeds` rows of each case enter its mean. None takes all."""
    table = pd.DataFrame(rows).dropna(axis="columns", how="all").fillna({"protocol": DESCRIBED})
    if paper is not None:
        table = _laid_out_like(table, pd.read_csv(paper))
    write_csv(table, each_seed)
    write_csv(
        mean_over_seeds(table.groupby(keys_of(table), dropna=False).head(averaged_seeds or len(table))), out
    )


def mean_over_seeds(table: pd.DataFrame) -> pd.DataFrame:
    """`seed` becomes the first seed, and `seeds` their number."""
    keys = keys_of(table)
    groups = table.groupby(keys, sort=False, dropna=False)
    numbers = table.select_dtypes("number").columns.drop("seed", errors="ignore")
    means = groups.agg(
        {column: "mean" if column in numbers else "first" for column in table if column not in keys}
    )
    return means.assign(seeds=groups.size()).reset_index()[[*table.columns, "seeds"]]


def _laid_out_like(table: pd.DataFrame, paper: pd.DataFrame) -> pd.DataFrame:
    """Put the paper's columns first, and add `table`: the paper's table number for the dataset, or 0."""
    keys = [key for key in ("dataset", "model") if key in paper]
    table = table.merge(paper[[*keys, "table"]].drop_duplicates(), on=keys, how="left")
    table["table"] = table["table"].fillna(0).astype(int)
    return table.reindex(columns=[*paper.columns, *table.columns.difference(paper.columns, sort=False)])
