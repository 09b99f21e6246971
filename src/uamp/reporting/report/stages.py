"""How a report's analyses share its time, and go on past a node that does not fit in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum

import numpy as np
from jaxtyping import Float, Int

from uamp._util.deadline import OutOfTime, deadline, paced, time_left
from uamp.errors import TooLarge, UampError

LATE = "the time ran out. Raise `seconds`, or choose fewer `nodes`"

Positions = Int[np.ndarray, " positions"]
PerRow = Float[np.ndarray, " rows"]
Work = Callable[[Positions], None]


class Stage(Enum):
    """In their order: the name on the page, and the share of the time that is left when it starts."""

    RISKS = "Risks", 0.3
    CALIBRATION = "Calibration", 0.5
    RANGES = "Ranges", 0.3
    PROOFS = "Proofs", 0.4
    SMOOTHING = "Randomized smoothing", 0.8  # It gives all its radii or none.
    ATTACK = "The attack", 0.5
    EXPLANATIONS = "Explanations", 0.7
    EDGES = "Deleted edges", 0.25
    SAMPLED = "Certified radii", 1

    def __init__(self, title: str, share: float) -> None:
        self.title, self.share = title, share


@dataclass(eq=False)
class Stages:
    left_out: dict[Stage, str] = field(default_factory=dict)
    """The reason for each."""
    too_large: dict[Stage, list[int]] = field(default_factory=dict)
    """The positions that each had to skip."""
    late: dict[Stage, tuple[int, int]] = field(default_factory=dict)
    """For each that the time cut short: how many positions it did, and of how many."""

    @contextmanager
    def timed(self, stage: Stage) -> Iterator[None]:
        try:
            with deadline(stage.share * time_left()):
                yield
        except OutOfTime:
            self.left_out[stage] = LATE
        except UampError as error:
            self.left_out[stage] = str(error)

    def in_batches(self, stage: Stage, order: Positions, work: Work) -> None:
        """It raises only if the work was done for none."""
        done, refusals = 0, {}

        def counted(batch: Positions) -> None:
            nonlocal done
            work(batch)
            done += len(batch)

        with suppress(OutOfTime):
            for part in paced(len(order)):
                for position, reason in in_halves(order[part], counted):
                    refusals[position] = reason
        if not done:
            raise TooLarge(refusals.popitem()[1]) if refusals else OutOfTime
        if refusals:
            self.too_large[stage] = list(refusals)
        if done + len(refusals) < len(order):
            self.late[stage] = done, len(order)


def in_halves(batch: Positions, work: Work) -> Iterator[tuple[int, str]]:
    """Halve the work until it fits. Yield each position that is too large even alone, with the reason."""
    try:
        work(batch)
        return
    except TooLarge as error:
        reason = str(error)  # The traceback would keep the work's arrays.
    if len(batch) == 1:
        yield int(batch[0]), reason
    else:
        for half in np.array_split(batch, 2):
            yield from in_halves(half, work)
