"""One program from several recordings of a module. What differs between them must be explained by a step.

A Python number such as `x.size(0)` leaves no trace. It shows as an argument that changes from graph to graph.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from uamp.io.models.pytorch.recording import Recorded, Recording, Source
from uamp.models.program.program import Program, Step, leaves, replaced
from uamp.models.program.traced import Untraceable, core

Versions = tuple[Recorded, ...]
"""One step in each recording."""

NAMES = {Source.GRAPH: "the graph", Source.INPUTS: "the features"}


def aligned(recordings: Sequence[Recording], varying: Source) -> Program:
    """The recordings differ in `varying`. All that depends on less than that becomes a constant."""
    outlines = [_outline(each) for each in recordings]
    if any(each != outlines[0] for each in outlines):
        for check in recordings[0].checks:
            if recordings[0].steps[check].source >= varying and check.name not in ("count", "entries"):
                raise Untraceable(check.operands.get("why") or f"its code branches on {NAMES[varying]}")
        raise Untraceable(f"which operations it runs depends on {NAMES[varying]}")
    alignment = _Alignment(varying)
    table = {
        versions[0].step: versions
        for versions in zip(*(each.steps.values() for each in recordings), strict=True)
    }
    for versions in table.values():
        alignment.add(versions)
    # A selection that does not reach the output was made for its size, on which Python may branch.
    live = set(Program.of(recordings[0].output).steps)
    read = (step for step in recordings[0].checks if step.name != "entries" or step.reads[0] not in live)
    checks = [alignment.check(table[step]) for step in read]
    return Program.of(alignment.new[recordings[0].output], filter(None, checks))


class _Alignment:
    def __init__(self, varying: Source) -> None:
        self.new: dict[Step, Step] = {}
        self._varying = varying
        self._sizes: dict[tuple, Step] = {}
        """By its value in each recording, the first step that gives a number."""
        self._fixed: set[Step] = set()
        self._used: set[Step] = set()

    def add(self, versions: Versions) -> None:
        first = versions[0]
        arguments = zip(*(leaves(each.step.operands) for each in versions), strict=True)
        operands = replaced(first.step.operands, lambda _: self._argument(next(arguments), first.step))
        step = Step(first.step.name, operands, first.step.place)
        fixed = first.source < self._varying and self._fixed.issuperset(step.reads)
        if fixed and first.value is not None:
            same = all(_same(first.value, each.value) for each in versions[1:])
            why = (
                f"it computes with {NAMES[self._varying]} in a kernel that uamp cannot see, or keeps a state"
            )
            step = Step("constant", {"x": first.value}) if same else Step("unknown", {"why": why}, step.place)
        self.new[first.step] = step
        if fixed and (first.value is None or step.name == "constant"):
            self._fixed.add(step)
        for dim, sizes in enumerate(zip(*(each.shape for each in versions), strict=False)):
            self._sizes.setdefault(sizes, Step("size", {"x": step, "dim": dim}))
        if first.step.name == "_local_scalar_dense" and type(first.value) is int:
            for offset in (0, 1):  # As in `int(index.max()) + 1`.
                numbers = tuple(each.value + offset for each in versions)
                self._sizes.setdefault(numbers, Step("add", {"x": step, "other": offset}))

    def check(self, versions: Versions) -> Step | None:
        """Python code has read this value. Unless that was for a size, it has to stay the same."""
        step, values = self.new[versions[0].step], [each.value for each in versions]
        if step in self._fixed or step in self._used:
            return None
        if step.name == "unknown":
            return step
        if step.name == "entries" and len(set(values)) > 1:
            return None  # A mask on the graph. Had Python branched on it, the recordings would differ.
        if len(set(values)) == 1:
            return Step("expect", {"x": step, "value": values[0]}, step.place)
        return Step(
            "unknown", {"x": step, "why": f"its code reads a value of {NAMES[self._varying]}"}, step.place
        )

    def _argument(self, values: tuple, step: Step) -> Any:
        if isinstance(values[0], Step):
            return self.new[values[0]]
        if len(set(map(repr, values))) == 1:
            return values[0]
        if size := self._sizes.get(values):
            self._used.update(size.reads)
            return size
        why = f"it computes a number from {NAMES[self._varying]} in Python, for {step.name.strip('_')}"
        return Step("unknown", {"why": why}, step.place)


def _outline(recording: Recording) -> list:
    numbers = {step: number for number, step in enumerate(recording.steps)}
    wiring = [(step.name, [numbers.get(each) for each in leaves(step.operands)]) for step in numbers]
    return [wiring, [numbers[each] for each in (recording.output, *recording.checks)]]


def _same(first: Any, second: Any) -> bool:
    """But for rounding, because a device may add up in another order each time."""
    if first is None or second is None or np.shape(first) != np.shape(second):
        return first is second
    if sparse.issparse(first):
        return np.array_equal(first.indptr, second.indptr) and all(
            _same(getattr(first, part), getattr(second, part)) for part in ("indices", "data")
        )
    first, second = core(np.asarray(first)), core(np.asarray(second))
    return np.allclose(first, second, rtol=1e-5 * (first.dtype == float), atol=0, equal_nan=True)
