"""Detect a table's separator and width from its first lines, and remove its title and comments."""

import csv
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from uamp.errors import notice
from uamp.io.user_files.tables.numbers import is_number, is_text
from uamp.io.user_files.tables.table import NODE_WORDS, TOP_ROWS, quoted, word

SEPARATORS = "\t;,|"  # In a tie the earlier wins: a comma beside a tab or a semicolon is a decimal comma.
SPACES = " "

_FRAME = r"```\w*$|sep="  # A code fence, or Excel's hint.
_CONTENT = re.compile(rf"^(?![#%]+(\s|$)|{_FRAME}).*\S.*", re.MULTILINE)
_USUAL_HEADINGS = ("source target", "fromnodeid tonodeid", "node label", "node", "label")


class Shape(NamedTuple):
    separator: str
    width: int
    one_column: bool
    """Whether none of the first rows has more than one filled cell."""


def shape_of(text: str) -> Shape:
    top = [line[0] for line in islice(_CONTENT.finditer(text), TOP_ROWS)]
    separator = _separator(top)
    rows = [_split(line, separator) for line in top]
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda count: (widths[count], count), default=1)
    return Shape(separator, width, all(sum(map(bool, row)) < 2 for row in rows))


def _separator(lines: list[str]) -> str:
    """The separator that splits the most lines. A file of one column gets a tab."""
    split = {mark: sum(len(_split(line, mark)) > 1 for line in lines) for mark in SEPARATORS}
    best = max(split, key=split.__getitem__)
    if 2 * split[best] >= len(lines):
        return best
    # A name may contain spaces, so split at spaces only between numbers, or if all lines have as many words.
    rows = [_split(line, SPACES) for line in lines]
    numeric = sum(len(row) > 1 and all(map(is_number, row[1:])) for row in rows)
    one_heading = len(rows[0]) == 1 and is_text(rows[-1][0])  # As above 'class 1' and 'class 2'.
    spaced = len(set(map(len, rows))) == 1 or (2 * numeric > len(rows) and not one_heading)
    return SPACES if spaced else "\t"


def _split(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == SPACES else line
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:  # A field is over csv's size limit, as when a wide row has another separator.
        return [line]


def rows_only(path: Path, text: str, shape: Shape) -> str:
    """The text with its title and comments replaced by empty lines."""
    mark = "(?!)" if shape.separator == SPACES else re.escape(shape.separator)
    # In quotation marks, or as a whole cell, # and % are names, unless no other cell of the row is filled.
    empty = f"( *{mark})"
    comment = re.compile(rf'^ *({_FRAME}|[#%]+(?!{empty})[ \t]|[#%]+{empty}* *$|"# .*"{empty}+$).*', re.M)
    text = _without_title(path, text, shape, comment)
    for found in comment.finditer(text):
        cells = _split(found[0], shape.separator)
        if len(cells) == shape.width and all(cells[:2]) and cells[0][0] in "#%":
            line = f"line {_line_of(found)}, {quoted(found[0])}"
            notice(f"{path}: skipped {line}, as a comment. If it is a row, put its name in quotation marks")
            break
    if gap := re.search(rf'^[ "]*({mark}[ "]*)+\n(?=\s*[\w"-])', text, re.MULTILINE):
        notice(f"{path}: skipped line {_line_of(gap)} and any other row of empty cells")
    return comment.sub("", text)


def _line_of(found: re.Match[str]) -> int:
    return found.string.count("\n", 0, found.start()) + 1


def _without_title(path: Path, text: str, shape: Shape, comment: re.Pattern[str]) -> str:
    """Blank out what precedes the rows. Keep a comment that is their header, or may be a row (to warn)."""
    above: list[str] = []
    heading = None
    for line in re.finditer("^.*", text, re.MULTILINE):
        row, kept = _split(line[0], shape.separator), ""
        if comment.match(line[0]) or (row[:1] in (["#"], ["%"]) and len(row) != shape.width):
            names = _split(uncommented := line[0].lstrip("#% "), shape.separator)
            heading = (len(above), uncommented, names) if _could_head(names, shape) else heading
            like_a_row = len(row) == shape.width and any(map(is_number, names[1:]))
            kept = line[0] * (like_a_row and shape.separator != SPACES)
        elif not shape.one_column and any(row) and not any(row[1:]) and is_text(row[0]):
            notice(f"{path}: skipped line {len(above) + 1}, {quoted(row[0])}, as a title")
        elif any(row):
            # A row of words is the header itself, unless only the comment has a header's words.
            if heading and (not all(map(is_text, filter(None, row))) or _has_ids(heading[2]) > _has_ids(row)):
                above[heading[0]] = heading[1]
            # R leaves the column of row names without a heading.
            unheaded = len(row) == shape.width - 1 and all(map(is_text, row))
            return "\n".join([*above, f'""{shape.separator}' * unheaded + text[line.start() :]])
        above.append(kept)
    return ""


def _could_head(names: list[str], shape: Shape) -> bool:
    """Whether a comment may be a header, as `numpy.savetxt` writes. Prose-like ones need usual headings."""
    prose = shape.separator == SPACES or any(name.count(" ") > 1 for name in names)
    worded = any(names[1:]) and (_has_ids(names) or not any(map(is_number, names)))
    usual = " ".join(map(word, names[:2])) in _USUAL_HEADINGS
    return len(names) == shape.width and (usual or (worded and not prose))


def _has_ids(row: list[str]) -> bool:
    return not {*NODE_WORDS, "source", "src", "from", "label"}.isdisjoint(map(word, row))
