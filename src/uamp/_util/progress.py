"""Long work says early how long it will take. It draws a bar only if the command line turns them on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from typing import Any

from uamp.errors import notice

DELAY = 0.5  # Seconds. Quicker work gets no bar.
TIMED, LONG = 3, 60  # Seconds: the pace is measured for so long, and work with so much left is announced.
COMPILING = 30  # Seconds. A first step that is quicker may have gone on compiling, and is not timed.

SHOWN = ContextVar("progress is shown", default=False)


@contextmanager
def progress(work: str, total: int, unit: str) -> Iterator[Callable[[float], object]]:
    """Yield a function that advances the work by some units. A first call with 0 ends the setting up."""
    forecast = _Forecast(f"{work} ({total:,} {unit})", total, monotonic())
    if not SHOWN.get():
        yield forecast.advance
        return
    from tqdm import tqdm

    with tqdm(desc=work, total=total, unit=f" {unit}", unit_scale=True, delay=DELAY, leave=False) as bar:
        forecast.bar = bar
        yield forecast.advance


@dataclass
class _Forecast:
    work: str
    left: float
    start: float
    timed: float = 0
    warm: bool = False
    bar: Any = None

    def advance(self, units: float) -> None:
        if self.bar is not None:
            self.bar.update(units)
        if not units and not self.warm:  # Setting up has ended.
            self.start = monotonic()
            return
        elapsed, first = monotonic() - self.start, not self.warm
        self.left, self.warm = self.left - units, True
        if first and elapsed < COMPILING:
            self.start += elapsed
            return
        self.timed += units
        if elapsed >= TIMED and self.timed and (seconds := elapsed * self.left / self.timed) > LONG:
            if self.bar is not None:
                self.bar.clear()
            notice(f"{self.work} will take about {_in_words(seconds)} more")
            self.left = 0  # So it is said once.


def _in_words(seconds: float) -> str:
    units = ("days", 86_400), ("hours", 3_600), ("minutes", 60), ("seconds", 1)
    return next(f"{seconds / size:,.0f} {name}" for name, size in units if seconds >= 2 * size)
