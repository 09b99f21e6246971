"""The seed `paper`, which stands for the authors' random streams."""

from typing import Final, Literal

PAPER: Final = "paper"

Seed = int | Literal["paper"]


def parse_seed(text: str) -> Seed:
    return PAPER if text == PAPER else int(text)
