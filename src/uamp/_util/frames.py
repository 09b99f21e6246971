"""Results as tables. pandas is imported only when one is asked for."""

from abc import ABC, abstractmethod
from dataclasses import asdict
from html import escape
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from pandas import DataFrame

RowKind = Literal["node", "edge", "graph", "row"]

SHOWN_ROWS, DIGITS = 10, "{:.4g}".format


def frame(columns: dict[str, Any]) -> "DataFrame":
    """A column that is None is left out. A matrix gives a column `name_k` for each of its own."""
    from pandas import DataFrame

    flat: dict[str, Any] = {}
    for name, column in columns.items():
        if getattr(column, "ndim", 1) == 2:
            flat |= {f"{name}_{k}": each for k, each in enumerate(column.T)}
        elif column is not None:
            flat[name] = column
    return DataFrame(flat)


class Rows(ABC):
    """A result that prints as a heading and the ends of its table. Its dataclass needs `repr=False`."""

    @abstractmethod
    def to_frame(self) -> "DataFrame": ...

    @abstractmethod
    def _heading(self) -> str: ...

    def _printed(self) -> "DataFrame":
        return self.to_frame()

    def __repr__(self) -> str:
        rows = self._printed().to_string(index=False, max_rows=SHOWN_ROWS, max_cols=11, float_format=DIGITS)
        return f"{self._heading()}\n{rows}"

    def _repr_html_(self) -> str:
        return _html(self._heading(), self._printed())


class OneRow:
    """A dataclass of a few numbers."""

    def to_frame(self) -> "DataFrame":
        """Its numbers as a table of one row."""
        from pandas import json_normalize

        derived = [name for name, member in vars(type(self)).items() if isinstance(member, property)]
        return json_normalize(asdict(self) | {name: getattr(self, name) for name in derived})  # type: ignore[call-overload]

    def _repr_html_(self) -> str:
        return _html(type(self).__name__, self.to_frame())


def _html(heading: str, table: "DataFrame") -> str:
    """For a notebook. The classes keep it from reading a name with dollar signs as a formula."""
    lines = escape(heading).replace("\n", "<br>")
    rows = table.to_html(index=False, max_rows=SHOWN_ROWS, max_cols=20, float_format=DIGITS, border=0)
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{lines}</p>{rows}</div>'
