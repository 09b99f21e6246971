"""Numbers as people and spreadsheets spell them."""

import re
from contextlib import suppress

import numpy as np

MISSING = frozenset(["", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"])
TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1.200 may be 1.2 or 1200.
SPELLED_NUMBER = re.compile(r"(?!\d{4}-\d\d-\d\d)\W*\d[\d\W]*")  # Such as $1,200.50 or 12%, but no date.

_TRUTH = re.compile(r"^(?:(true)|false)$", re.IGNORECASE | re.MULTILINE)
_OTHER_MARK = {".": ",", ",": "."}
_THOUSANDS = {
    mark: re.compile(rf"^[+-]?[1-9]\d{{0,2}}([{other}'\u2019\xa0\u202f ])\d{{3}}(\1\d{{3}})*(?!\d)", re.M)
    for mark, other in _OTHER_MARK.items()
}


def to_floats(cells: np.ndarray, decimal: str) -> np.ndarray | None:
    """The cells as floats, or None unless all are finite numbers with this decimal mark."""
    with suppress(ValueError):
        if decimal == ".":
            return _finite(cells.astype(float))
    with suppress(ValueError):
        rows = cells.reshape(len(cells), -1)
        blocks = np.array_split(rows, 1 + rows.size // 2**18)  # Python's own strings take much memory.
        plain = (_plain("\n".join(block.flat), decimal).split("\n") for block in blocks if block.size)
        return _finite(np.concatenate([np.array(block, float) for block in plain]).reshape(cells.shape))
    return None


def is_number(cell: str) -> bool:
    for decimal in ".,":
        with suppress(ValueError):
            float(cell if cell.isdecimal() else _plain(cell, decimal))
            return True
    return False


def is_text(cell: str) -> bool:
    return cell.casefold() not in MISSING and not is_number(cell)


def _plain(lines: str, decimal: str) -> str:
    lines = _TRUTH.sub(lambda truth: "1" if truth[1] else "0", lines.replace("\u2212", "-"))
    lines = _THOUSANDS[decimal].sub(lambda number: number[0].replace(number[1], ""), lines)
    return lines.replace(_OTHER_MARK[decimal], "?").replace(decimal, ".")


def _finite(values: np.ndarray) -> np.ndarray | None:
    return values if np.isfinite(values).all() else None
