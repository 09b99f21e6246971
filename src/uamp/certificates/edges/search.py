"""Branch and bound over the changes, for one target."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from uamp._util.checks import check_no_overflow
from uamp._util.runtime import check_memory
from uamp.certificates.edges.bounds import Interval, Intervals, OnBranches, Scoring
from uamp.certificates.edges.input_noise import InputNoise
from uamp.certificates.edges.kernels import FREE, PRESENT, Room, Status, least_totals
from uamp.certificates.edges.target import Target
from uamp.errors import UampError
from uamp.graphs.changes import Changes, EdgeChanges
from uamp.models.form.operations import INPUT, Aggregate
from uamp.models.form.walk import backward, forward
from uamp.specification.claim import Claim

WAYS = 3  # A branch splits on so many changes at once.
BATCH_VALUES, MOST_AT_ONCE = 2**18, 64  # They are fixed, so that no result depends on the machine.
LEAP, LEAP_SHARE = 5, 1 / 8
BYTES_PER_VALUE = 64
MISREAD = 1e-6  # Of the outputs. Rounding stays far below it.
ROUNDING = 1e-12  # Of the terms that a bound is the difference of.

PerBranch = Float[np.ndarray, " branches"]


class Branches(NamedTuple):
    """Each stands for one condition on the graphs that up to `left` of its free changes lead to."""

    status: Status
    """The last column is for what is fixed."""
    room: Room
    left: Int[np.ndarray, " branches"]
    condition: Int[np.ndarray, " branches"]
    log_share: PerBranch
    """Of the probability with which noise may break a bound."""

    def only(self, chosen: np.ndarray | slice) -> "Branches":
        return Branches(*(each[chosen] for each in self))


class Bounded(NamedTuple):
    margins: Float[np.ndarray, "branches conditions"]
    """On the branch's own graph."""
    lowest: PerBranch
    """Of its own condition, on all its graphs."""
    threat: Float[np.ndarray, "branches changes"]
    """The most that each change can lower the bound by."""


class Outcome(NamedTuple):
    radius: int
    suspect: Changes | None = None
    """One more change than that, after which a margin is not positive."""


@dataclass(eq=False)
class Search:
    target: Target
    inputs: Float[np.ndarray, "sources width"]
    claim: Claim
    changes: EdgeChanges
    kept: int
    """A change that must not be made, because it would delete the output's own edge."""
    noise: InputNoise | None = None
    branches: int = 0
    spent: float = 0
    """How many have been bounded, and their work."""

    def run(self, budget: int, work: float) -> Outcome:
        """Most nodes survive a few changes, so that is tried first, with a part of the work.

        Otherwise it proves one more change at a time, so that there is a lower end where the work runs out.
        """
        self._check()
        last = min(budget, len(self.target.changes))
        first = min(last, LEAP) + 1 if self._refuted(min(last, LEAP), LEAP_SHARE * work) is None else 0
        for count in range(first, last + 1):
            if (outcome := self._refuted(count, work)) is not None:
                return outcome
        return Outcome(budget)

    def _check(self) -> None:
        check_memory(BYTES_PER_VALUE * self.size * self._at_once, "this node's search", "leave it out")
        error = np.abs(self.margins([np.empty(0, int)]) - self.claim.values)
        if (error > MISREAD * (np.abs(self.claim.values) + np.abs(self.claim.outputs).max() + 1e-6)).any():
            raise UampError(
                "the proof's reading of the model does not give the model's outputs, which is a bug"
            )

    def margins(self, sets: Sequence[Changes]) -> Float[np.ndarray, "sets conditions"]:
        """After each set of changes, without noise."""
        made = np.array([np.isin(np.append(self.target.changes, -2), each) for each in sets])
        parts = np.split(self._status ^ made, range(self._at_once, len(sets), self._at_once))
        shape = 1, -1, self.claim.outputs.shape[1]
        outputs = [
            np.broadcast_to(
                forward(self.target.form, OnBranches(each), self.inputs[:, None]), (1, len(each), shape[2])
            )
            for each in parts
        ]
        return self.claim.at(np.concatenate(outputs, axis=1))[0]

    @cached_property
    def size(self) -> int:
        """The numbers that one branch takes: its work."""
        form, shapes = self.target.form, {INPUT: self.inputs.shape}
        for op, inputs in form.inputs_of.items():
            rows, width = shapes[inputs[0]]
            shapes[op] = len(op.operator.node) if isinstance(op, Aggregate) else rows, op.width or width
        slots = sum(len(op.operator.change) + len(op.operator.column) * shapes[op][1] for op in form.hops)
        return 1_000 + slots + sum(rows * width for rows, width in shapes.values())

    def _refuted(self, count: int, work: float) -> Outcome | None:
        """None if the claim survives so many changes. It goes depth first, to the worst changes."""
        waiting = [self._roots(count)]
        while waiting:
            if count and self.spent >= work:
                return Outcome(count - 1)
            batch = self._taken(waiting)
            margins, lowest, threat = self._bounded(batch)
            self.branches += len(lowest)
            self.spent += len(lowest) * self.size * max(1, count / LEAP) ** 2
            if (least := margins.min(axis=1)).min() <= self._rounding:
                made = (batch.status[least.argmin()] ^ self._status) & PRESENT
                return Outcome(count - 1, self.target.changes[made[:-1] > 0])
            order = np.argsort(-lowest)[np.count_nonzero(lowest > 0) :]
            if not (batch.status[order] & FREE).any(axis=1).all():
                return Outcome(count - 1)  # On one graph, the noise is too much for the bound.
            waiting += [self._split(batch.only(order), threat[order])] if len(order) else []
        return None

    def _taken(self, waiting: list[Branches]) -> Branches:
        parts, wanted = [], self._at_once
        while waiting and wanted:
            last = waiting.pop()
            waiting += [last.only(slice(-wanted))] * (len(last.left) > wanted)
            parts.append(last.only(slice(-wanted, None)))
            wanted -= len(parts[-1].left)
        return Branches(*map(np.concatenate, zip(*parts, strict=True)))

    def _bounded(self, batch: Branches) -> Bounded:
        form, room = self.target.form, np.minimum(batch.room, batch.left[:, None])
        intervals = Intervals(OnBranches(batch.status), room)
        outputs = forward(form, intervals, self._start).centre
        margins = self.claim.at(np.broadcast_to(outputs, (1, len(room), outputs.shape[2])))[0]
        scoring, total = Scoring(intervals, batch.left), np.empty(len(room))
        direction = backward(form, scoring, self.claim.rows(batch.condition[None]).astype(float))
        least_totals(scoring.scores, batch.status, room, batch.left, self.target.owner, total)
        fall = scoring.gap - total + (self.noise.fall(direction, batch.log_share) if self.noise else 0)
        check_no_overflow("the bounds", fall, margins, scoring.scores)
        rounding = self._rounding + ROUNDING * (np.abs(outputs).max() + fall)
        lowest = margins[np.arange(len(room)), batch.condition] - fall - rounding
        return Bounded(margins, lowest, -scoring.scores.min(axis=2))

    def _split(self, parents: Branches, threat: np.ndarray) -> Branches:
        """One child makes the worst change, the next forgoes it and makes the second, and the last none."""
        free = (parents.status[:, :-1] & FREE) > 0
        worst = np.argsort(np.where(free, -threat, np.inf), axis=1, kind="stable")[:, :WAYS]
        ways = free.sum(axis=1).clip(max=WAYS)
        parent, way = np.nonzero(np.arange(WAYS, -1, -1) <= ways[:, None])
        way, children = WAYS - way, parents.only(parent)
        child, decided = np.nonzero(np.arange(WAYS) < np.minimum(way + 1, ways[parent])[:, None])
        children.status[child, worst[parent[child], decided]] &= PRESENT
        (child,) = np.nonzero(way < ways[parent])
        made = worst[parent[child], way[child]]
        children.status[child, made] ^= PRESENT
        children.room[child[:, None], self.target.ends[made]] -= 1
        children.left[child] -= 1
        children.log_share[:] -= np.log(ways[parent] + 1)
        return self._closed(children)

    def _roots(self, count: int) -> Branches:
        room = np.append(self.changes.room[self.target.nodes].clip(max=count), 0).astype(int)
        status = self._status | FREE * np.append(self.target.changes != self.kept, False).astype(np.int8)
        number = self.claim.values.shape[1]
        return self._closed(
            Branches(
                np.tile(status, (number, 1)),
                np.tile(room, (number, 1)),
                np.full(number, count),
                np.arange(number),
                np.full(number, -np.log(number)),
            )
        )

    def _closed(self, batch: Branches) -> Branches:
        """A change is no longer free once the budget or one of its ends is used up."""
        spent: Bool[np.ndarray, "branches nodes"] = (batch.room == 0) | (batch.left[:, None] == 0)
        batch.status[:, :-1] &= np.where(
            spent[:, self.target.ends].any(axis=2), PRESENT, PRESENT | FREE
        ).astype(np.int8)
        return batch

    @cached_property
    def _rounding(self) -> float:
        return self.claim.rounding.item()

    @cached_property
    def _status(self) -> Int[np.ndarray, " changes+1"]:
        return np.append(~self.changes.adds[self.target.changes], True).astype(np.int8)

    @cached_property
    def _start(self) -> Interval:
        low, high = self.noise.box() if self.noise else np.zeros((2, *self.inputs.shape))
        return Interval(
            *(each[:, None] for each in (self.inputs, self.inputs + (low + high) / 2, (high - low) / 2))
        )

    @cached_property
    def _at_once(self) -> int:
        return int(np.clip(BATCH_VALUES // self.size, WAYS + 1, MOST_AT_ONCE))
