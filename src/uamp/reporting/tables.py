"""Tables as CSV, HTML and Markdown."""

from pathlib import Path

import pandas as pd

from uamp.io.artifacts import damaged, replacing

PAGE = """<!doctype html>
<meta charset="utf-8">
<style>
body {{ font: 15px sans-serif; margin: 2em; }}
table {{ border-collapse: collapse; }}
caption {{ font-weight: bold; padding: 0.6em; text-align: left; }}
td, th {{ border-bottom: 1px solid #ccc; padding: 0.3em 0.8em; text-align: left; }}
</style>
{table}"""


def write_csv(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as temporary:
        table.to_csv(temporary, index=False, float_format="%.6g")


def read_csv(path: Path) -> pd.DataFrame:
    """Read a table from `write_csv`. Refuse a truncated file, whose last number pandas would misread."""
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
