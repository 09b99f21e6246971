"""Progress bars for long work. The library draws none unless the command line turns them on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

DELAY = 0.5  # Seconds. Quicker work gets no bar.

SHOWN = ContextVar("progress is shown", default=False)


@contextmanager
def progress(work: str, total: int, unit: str) -> Iterator[Callable[[float], object]]:
    """Yield a function that advances the bar by a given number of units."""
    if not SHOWN.get():
        yield lambda units: None
        return
    from tqdm import tqdm

    with tqdm(desc=work, total=total, unit=f" {unit}", unit_scale=True, delay=DELAY, leave=False) as bar:
        yield bar.update
