"""Long work says early how long it will take. It draws a bar only if the command line turns them on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from typing import Any

from uamp._util.deadline import time_left
from uamp.errors import notice

DELAY = 0.5  # Seconds. Quicker work gets no bar.
TIMED, LONG = 3, 60  # Seconds: the pace is measured for so long, and work with so much left is announced.
COMPILING = 30  # Seconds. Below this, the first step and the slowest may have compiled, and are not timed.

SHOWN = ContextVar("progress is shown", default=False)


@contextmanager
def progress(
    work: str, total: int, unit: str, effort: float | None = None
) -> Iterator[Callable[..., object]]:
    """Yield a function that advances the work by some units. A first call with 0 ends the setting up.

    Where units differ in cost, give the whole `effort`, and each call its part as a second argument.
    """
    forecast = _Forecast(f"{work} ({total:,} {unit})", effort or total, monotonic())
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
    last: float
    seconds: float = 0
    units: float = 0
    slowest: tuple[float, float] = 0, 0
    """Its seconds and units."""
    warm: bool = False
    bar: Any = None

    def advance(self, units: float, effort: float | None = None) -> None:
        if self.bar is not None:
            self.bar.update(units)
        units = units if effort is None else effort
        now, first = monotonic(), not self.warm
        took = now - self.last
        self.last = now
        self.left -= units
        self.warm = self.warm or units > 0
        if first and (took < COMPILING or not units):
            return
        if self.slowest[0] < took < COMPILING:
            (took, units), self.slowest = self.slowest, (took, units)
        self.seconds, self.units = self.seconds + took, self.units + units
        left = self.seconds * self.left / self.units if self.seconds >= TIMED and self.units else 0
        if LONG < left < time_left():  # Work that a deadline will cut short is not announced.
            if self.bar is not None:
                self.bar.clear()
            notice(f"{self.work} will take about {_in_words(left)} more")
            self.left = 0  # So it is said once.


def _in_words(seconds: float) -> str:
    units = ("days", 86_400), ("hours", 3_600), ("minutes", 60), ("seconds", 1)
    return next(f"{seconds / size:,.0f} {name}" for name, size in units if seconds >= 2 * size)
