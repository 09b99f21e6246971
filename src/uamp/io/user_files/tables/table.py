"""A table of text cells that remembers its lines and columns, so that every message can point to one."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from jaxtyping import Float, Int, Shaped

from uamp._util.checks import listed_names
from uamp._util.lookup import UNKNOWN, Lookup
from uamp.errors import UampError, notice
from uamp.io.user_files.layout import UNSTATED, Column, Layout, Several
from uamp.io.user_files.tables.numbers import MISSING, TWO_READINGS, is_number, to_floats

TOP_ROWS = 30  # How many rows are searched for the separator and the header.
# Best first. pandas calls an index that it wrote and read back 'Unnamed: 0'.
NODE_WORDS = ("node", "nodeid", "nodename", "nodes", "vertex", "id", "name", "index", "idx", "unnamed0")
LABEL_WORDS = ("label", "labels", "class", "category", "y", "target")
WEIGHT_WORDS = ("weight", "weights", "edgeweight", "w")


def word(cell: str) -> str:
    """A column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", cell.casefold())


def is_numbering(names: Sequence[str]) -> bool:
    """Whether the names are 0, 1 and so on, which pandas gives to columns that have none."""
    return all(name == str(number) for number, name in enumerate(names))


def quoted(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


def shown(names: Sequence[object], most: int = 6) -> str:
    return ", ".join(map(quoted, names[:most])) + ", ..." * (len(names) > most)


def fault_at(path: Path, lines: Int[np.ndarray, " rows"] | None, row: int, text: str) -> UampError:
    """An error at a row's line in the file. For an array, which has no lines, rows count from 0."""
    return UampError(f"{path}, {f'row {row}' if lines is None else f'line {lines[row]}'}: {text}")


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    cells: Shaped[np.ndarray, "rows columns"]
    lines: Int[np.ndarray, " rows"]
    positions: Sequence[int]
    """Each column's position in the file, from 1. Empty columns are left out."""
    separator: str
    layout: Layout = UNSTATED
    header: Sequence[str] = ()
    stored: Float[np.ndarray, "rows columns"] | None = None
    """The cells that the file's format holds as numbers, and NaN for the others."""
    has_header: bool = False
    """Whether the format says that the first row is the header."""

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    def fault(self, row: int, text: str) -> UampError:
        return fault_at(self.path, self.lines, row, text)

    def unsplit(self) -> Self:
        """Rejoin a single column that was wrongly split at the spaces in its cells."""
        texts = [[" ".join(row).strip()] for row in self.cells.tolist()]
        return replace(self, cells=np.array(texts, self.cells.dtype), positions=[1])

    def rows(self, chosen: slice | np.ndarray) -> Self:
        stored = None if self.stored is None else self.stored[chosen]
        return replace(self, cells=self.cells[chosen], lines=self.lines[chosen], stored=stored)

    def filled(self) -> Self:
        """Without the empty rows and columns."""
        if not (filled := self.cells != "").any():
            raise UampError(f"{self.path} is empty")
        table = self if filled.any(axis=1).all() else self.rows(filled.any(axis=1))
        if (used := filled.any(axis=0)).all():
            return table
        stored = None if table.stored is None else table.stored[:, used]
        positions = np.array(self.positions)[used].tolist()
        return replace(table, cells=table.cells[:, used], positions=positions, stored=stored)

    def from_row(self, row: int) -> Self:
        if row:
            notice(f"{self.path}: skipped what stands above line {self.lines[row]}, as a title")
        return self.rows(slice(row, None))

    def headed_by(self, row: int) -> Self:
        return replace(self.from_row(row).rows(slice(1, None)), header=self.cells[row].tolist())

    def columns(self, words: Collection[str]) -> list[int]:
        return [index for index, name in enumerate(self.header) if word(name) in words]

    def column(self, words: Sequence[str]) -> int | None:
        """The column that is headed by the earliest of `words`."""
        for found in (self.columns([wanted]) for wanted in words):
            if len(found) > 1:
                raise UampError(f"{self.path} has {len(found)} columns named {quoted(self.header[found[0]])}")
            if found:
                return found[0]
        return None

    def stated(self, option: str) -> list[int]:
        """The columns that this field of the layout names."""
        given: Several | None = getattr(self.layout, option)
        names = [] if given is None else listed_names(given) if option.endswith("s") else [str(given)]
        if None in (found := [self.find(name) for name in names]):
            choices = f"{shown(self.header, 10)}, or " * bool(self.header) + f"1 to {self.positions[-1]}"
            name = quoted(names[found.index(None)])
            raise UampError(f"`{option}=` has {name}, but the columns of {self.path} are {choices}")
        return [column for column in found if column is not None]

    def find(self, name: Column) -> int | None:
        """The column with this heading, or else the one at this position."""
        if (headed := Lookup(self.header).position(name)) != UNKNOWN:
            return headed
        position = int(name) if re.fullmatch(r"-?\d{1,9}", str(name)) else 0
        position += (self.positions[-1] + 1) * (position < 0)
        return self.positions.index(position) if position in self.positions else None

    def name(self, column: int) -> str:
        """The column's name as a command-line flag takes it, safe to paste into a shell."""
        plain = re.fullmatch(r"[^'`,]{1,40}", self.heading(column))
        return quoted(plain[0]) if plain else str(self.positions[column])

    def heading(self, column: int) -> str:
        return self.header[column] if self.header else ""

    def ignore(self, columns: Sequence[int], reason: str) -> None:
        if columns:
            more = f" and {len(columns) - 3} more" if len(columns) > 3 else ""
            notice(f"{self.path}: ignored column {', '.join(map(self.name, columns[:3]))}{more}: {reason}")

    def numbers(self, columns: Sequence[int], *, missing: bool = False) -> Float[np.ndarray, "rows columns"]:
        """The cells of `columns` as floats, all read with the same decimal mark. `missing` allows NaN."""
        cells, marks = self.cells[:, columns], self.layout.decimal or ".,"
        stored = np.nan if self.stored is None else self.stored[:, columns]
        settled = np.isfinite(stored) | (missing and np.isin(np.strings.lower(cells), list(MISSING)))
        cells[settled] = "0"
        if not self.layout.decimal and all(map(TWO_READINGS.fullmatch, _marked(cells[:1]))):
            self._check_decimal_mark(cells, columns)
        for mark in marks:
            if (values := to_floats(cells, mark) if len(cells) else np.zeros(cells.shape)) is not None:
                return np.where(settled, stored, values) if settled.any() else values
        row = _first_unread(cells, marks)
        column = columns[_first_unread(cells[row, :, None], marks)]
        cell = self.cells[row, column]
        problem = f"has {quoted(cell)}, which is not a finite number" if cell else "is empty"
        if is_number(cell) and re.search("[.,]", cell):
            problem = (
                f"has {quoted(cell)}, whose decimal mark is not that of the other cells or of `decimal=`"
            )
        if cell.endswith("%"):
            problem += ": write a percentage as a share, such as 0.05 for 5%"
        if cell.casefold() in MISSING and not self.layout.missing:
            problem += ". `missing=True` accepts missing features, to be imputed"
        raise self.fault(row, f"column {self.name(column)} {problem}")

    def _check_decimal_mark(self, cells: np.ndarray, columns: Sequence[int]) -> None:
        """Refuse an ambiguous decimal mark, as in 1.200. One cell like 0.5 settles it."""
        marked = _marked(cells)
        if not marked.size or not all(map(TWO_READINGS.fullmatch, marked)):
            return
        if self.separator in ";\t" or any("," in cell for cell in marked):
            row, column = np.argwhere(cells == marked[0])[0].tolist()
            doubt = f"column {self.name(columns[column])} has {quoted(marked[0])}"
            raise self.fault(row, f"{doubt}: give the decimal mark, as `decimal=.` or `decimal=,`")


def _marked(cells: np.ndarray) -> np.ndarray:
    return cells[(np.strings.find(cells, ".") >= 0) | (np.strings.find(cells, ",") >= 0)]


def _first_unread(parts: np.ndarray, marks: str) -> int:
    """The first part that is unreadable with every decimal mark, or else with `marks[0]`."""
    return next(
        index
        for tried in (marks, marks[0])
        for index, part in enumerate(parts)
        if all(to_floats(part, mark) is None for mark in tried)
    )
