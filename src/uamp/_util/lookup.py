"""Find nodes, classes or columns by the names that people type."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from functools import cache, cached_property

import numpy as np
from jaxtyping import Int

UNKNOWN = -1

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u2212", "''\"\"---")


class Lookup:
    """Finds a name by its exact spelling, or else as the only name with the same `loose_form`."""

    def __init__(self, names: Sequence[object] | np.ndarray) -> None:
        self.names = names

    def __contains__(self, name: object) -> bool:
        return self.position(name) != UNKNOWN

    def position(self, name: object) -> int:
        if isinstance(self.names, range):
            number = loose_form(name)
            listed = isinstance(number, Decimal) and 0 <= number < len(self.names) and number == int(number)
            return int(number) if listed else UNKNOWN
        found = self._exact.get(exact_form(name))
        return self._loose.get(loose_form(name), UNKNOWN) if found is None else found

    def positions(self, names: np.ndarray) -> Int[np.ndarray, "..."]:
        return np.fromiter(map(cache(self.position), names.flat), np.int64, names.size).reshape(names.shape)

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {exact_form(name): position for position, name in enumerate(self.names)}

    @cached_property
    def _loose(self) -> dict[str | Decimal, int]:
        positions: dict[str | Decimal, int] = {}
        for position, form in enumerate(map(loose_form, self.names)):
            positions[form] = UNKNOWN if form in positions else position
        return positions


def exact_form(name: object) -> str:
    return unicodedata.normalize("NFC", str(name).strip())


def loose_form(name: object) -> str | Decimal:
    """A key that ignores case, typography, 7 versus 7.0, and a spreadsheet's leading apostrophe."""
    text = unicodedata.normalize("NFKC", str(name)).strip().casefold().translate(_TYPOGRAPHY)
    text = text.removeprefix("'")
    return Decimal(text) if _NUMBER.fullmatch(text) else text
