"""The summary tables: one with a row for each seed, and one with the means over the seeds."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from uamp.artifacts import damaged, replacing
from uamp.paper.protocols import DESCRIBED

KEYS = ["dataset", "model", "layers", "activation", "protocol", "method", "variant", "eps"]

PAGE = """<!doctype html>
<meta charset="utf-8">
<style>
body {{ font: 15px sans-serif; margin: 2em; }}
table {{ border-collapse: collapse; }}
caption {{ font-weight: bold; padding: 0.6em; text-align: left; }}
td, th {{ border-bottom: 1px solid #ccc; padding: 0.3em 0.8em; text-align: left; }}
</style>
{table}"""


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


def write_csv(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as temporary:
        table.to_csv(temporary, index=False, float_format="%.6g")


def read_csv(path: Path) -> pd.DataFrame:
    """A table from `write_csv`. Pandas alone would take the half of a number that a cut left."""
    if not path.read_bytes().endswith(b"\n"):
        raise damaged(path)
    return pd.read_csv(path)


def write_page(table: pd.DataFrame, caption: str, path: Path) -> None:
    """The table as HTML, for the report."""
    styled = table.style.hide().format(short_text, na_rep="", escape="html").set_caption(caption)
    write_text(PAGE.format(table=styled.set_uuid("").to_html()), path)


def write_text(text: str, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def markdown(table: pd.DataFrame) -> str:
    cells = table.astype(object).map(short_text, na_action="ignore").fillna("")
    rows = [table.columns, ["---"] * table.shape[1], *cells.to_numpy()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def short_text(value: object) -> str:
    """Three significant digits, or all of a longer whole part."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"


def _laid_out_like(table: pd.DataFrame, paper: pd.DataFrame) -> pd.DataFrame:
    """With the paper's columns first. `table` is its number for the dataset, or 0 where it has none."""
    keys = [key for key in ("dataset", "model") if key in paper]
    table = table.merge(paper[[*keys, "table"]].drop_duplicates(), on=keys, how="left")
    table["table"] = table["table"].fillna(0).astype(int)
    return table.reindex(columns=[*paper.columns, *table.columns.difference(paper.columns, sort=False)])
