"""The user's options for reading ambiguous tables."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from uamp._util.checks import check_choice, listed_names
from uamp.errors import UampError

ROLES = ("edges", "features", "labels", "noise", "nodes", "values", "pairs")

Column = str | int
"""A heading, or a position from 1. The last is -1."""
Several = Column | Sequence[Column]
"""A list of columns, or a comma-separated string."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    id_column: Column | None = None
    """The features' column that names the nodes."""
    label_column: Column | None = None
    """The column of classes in the labels file, or in the features file if there is no labels file."""
    nodes_column: Column | None = None
    """The column to read in a table that chooses nodes."""
    edge_columns: Several = ()
    """The edges' source and target, and their weight if they have one."""
    drop_columns: Several = ()
    keep_columns: Several = ()
    """Columns that are not features, and columns that are, whatever their names."""
    header: Several = ()
    no_header: Several = ()
    """The roles of the files whose first row is a header, and of those whose first row is data."""
    by_position: Several = ()
    """The roles of the files whose columns are taken from left to right if their names do not match."""
    sheet: Several = ()
    """The sheet to read in a workbook, as NAME, or as ROLE:NAME for one input."""
    first_node: int | None = None
    """The number that the other files give the features' first row."""
    missing: bool = False
    """Features may be missing, and are read as NaN."""
    decimal: str | None = None
    """The decimal mark, a point or a comma. The other one separates thousands."""

    def __post_init__(self) -> None:
        for role in listed_names(self.header) + listed_names(self.no_header):
            check_choice(role, ROLES, "file for a header")
            if role in listed_names(self.header) and role in listed_names(self.no_header):
                raise UampError(f"`header={role}` contradicts `no_header={role}`")
        for role in listed_names(self.by_position):
            check_choice(role, ("features", "noise", "values"), "file for `by_position=`")
        for role in [name.partition(":")[0] for name in listed_names(self.sheet) if ":" in name]:
            check_choice(role, ROLES, "file for a sheet")
        if len(listed_names(self.edge_columns)) not in (0, 2, 3):
            raise UampError("`edge_columns=` must name the source, the target and perhaps the weight")
        if self.first_node not in (None, 0, 1):
            raise UampError(f"`first_node=` must be 0 or 1, not {self.first_node!r}")
        if self.decimal not in (None, ".", ","):
            raise UampError(f"`decimal=` must be a point or a comma, not {self.decimal!r}")

    def for_noise(self) -> "Layout":
        """Without what is about the features' columns."""
        return replace(self, id_column=None, drop_columns=(), keep_columns=())

    def has_header(self, role: str) -> bool | None:
        if role in listed_names(self.header):
            return True
        return False if role in listed_names(self.no_header) else None

    def sheets_for(self, role: str) -> list[str]:
        parts = [name.rpartition(":") for name in listed_names(self.sheet)]
        own, shared = ([name for whose, _, name in parts if whose == wanted] for wanted in (role, ""))
        return own or shared


UNSTATED = Layout()


def layout_for(given: Mapping[str, Any], name: str | None, inputs: Collection[str], *, main: bool) -> Layout:
    """With several inputs, `lines:age` is about the input `lines`, and `age` about the main one."""
    own = dict(given)
    for option in (
        given.keys() & {"id_column", "drop_columns", "keep_columns", "sheet"} if len(inputs) > 1 else ()
    ):
        parts = [(text, *text.partition(":")[::2]) for text in listed_names(given[option])]
        named = [rest for _, whose, rest in parts if whose == name and rest]
        plain = [text for text, whose, rest in parts if not (whose in inputs and rest)]
        if option == "sheet":
            own[option] = plain + [f"features:{sheet}" for sheet in named] if main else named or plain
        else:
            chosen = named + plain * main
            own[option] = chosen if option.endswith("s") else next(iter(chosen), None)
    return Layout(**own)
