"""Tables whose cells have types: workbooks, Parquet files and data frames. A number is never parsed again."""

import zipfile
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd

from uamp._util.lookup import UNKNOWN, Lookup
from uamp.errors import UampError
from uamp.io.user_files.files import check_entries, check_unpacked, parsing
from uamp.io.user_files.layout import Layout
from uamp.io.user_files.tables.numbers import is_text
from uamp.io.user_files.tables.table import Table, shown

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def typed_table(path: Path, frame: pd.DataFrame, layout: Layout, *, has_header: bool = True) -> Table:
    """With `has_header`, the first row has the columns' names. An index that says anything is a column."""
    if frame.index.name or not frame.index.equals(pd.RangeIndex(len(frame))):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
    check_entries(path, frame.size)
    if frame.columns.empty:
        raise UampError(f"{path} is empty")
    shape = (len(frame) + has_header, frame.shape[1])
    cells, stored = np.zeros(shape, np.dtypes.StringDType()), np.full(shape, np.nan)
    for index, (name, column) in enumerate(frame.items()):
        rows = np.flatnonzero(column.notna())
        values = column.iloc[rows].to_numpy(None if column.dtype.kind in "biuf" else object)
        if values.dtype == object:
            numbers = [float(cell) if isinstance(cell, Real | Decimal) else np.nan for cell in values]
            texts = np.array([str(cell).strip() for cell in values], cells.dtype)
        else:
            numbers, texts = values, values.astype(cells.dtype)
        whole = np.isfinite(numbers) & np.strings.endswith(texts, ".0")
        cells[:has_header, index] = str(name).strip()
        cells[rows + has_header, index] = np.where(whole, np.strings.replace(texts, ".0", ""), texts)
        stored[rows + has_header, index] = numbers
    lines, positions = np.arange(len(cells)) + 1, range(1, shape[1] + 1)
    return Table(path, cells, lines, positions, ",", layout, stored=stored, has_header=has_header)


def read_parquet(path: Path, layout: Layout) -> Table:
    with parsing(path):
        from pyarrow import parquet

        about = parquet.read_metadata(path)
        check_entries(path, about.num_rows * about.num_columns)
        return typed_table(path, pd.read_parquet(path), layout)


def read_workbook(path: Path, role: str, layout: Layout) -> Table:
    table = typed_table(path, _sheet(path, layout.sheets_for(role)), layout, has_header=False)
    table = replace(table, separator=";").filled()  # A number that was typed as text may have either mark.
    alone = (table.cells[:, 1:] == "").all(axis=1)
    comments = alone & np.isin(table.cells[:, 0].astype("U2"), ["# ", "% "])
    table = table.rows(~comments).filled()
    alone = (table.cells[:, 1:] == "").all(axis=1)
    titles = int(alone.argmin())
    return (table.from_row(titles) if all(map(is_text, table.cells[:titles, 0])) else table).filled()


def _sheet(path: Path, wanted: list[str]) -> pd.DataFrame:
    with parsing(path):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_unpacked(path, sum(member.file_size for member in archive.infolist()))
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    names = list(sheets)
    found = {names[place] for place in map(Lookup(names).position, wanted) if place != UNKNOWN}
    found = found or {name for place, name in enumerate(names, 1) if str(place) in wanted}
    if len(found := found or {name for name in names if sheets[name].size} or {names[0]}) > 1:
        raise UampError(
            f"{path} has the sheets {shown(names, 10)}: name one with `sheet=`, or one for each input, "
            "as in `sheet=edges:NAME,features:NAME`"
        )
    return sheets[found.pop()]
