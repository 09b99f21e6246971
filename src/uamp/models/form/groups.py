"""Groups of rows, such as each node's edges or each graph's nodes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from uamp._kernels import groups as kernels

PerEntry = Float[np.ndarray, "entries ..."]
PerGroup = Float[np.ndarray, "groups ..."]
PerRow = Float[np.ndarray, "rows ..."]


@dataclass(frozen=True, eq=False)
class Groups:
    """Group g has the entries from `starts[g]` up to `starts[g + 1]`, and entry e reads the row `members[e]`.

    A row may be in several groups, twice in one, or in none. A group may be empty.
    """

    starts: Int[np.ndarray, " groups+1"]
    members: Int[np.ndarray, " entries"]
    num_rows: int

    @classmethod
    def of(cls, starts: np.ndarray, members: np.ndarray, num_rows: int) -> Self:
        return cls(starts.astype(np.int64), members.astype(np.int64), int(num_rows))

    @classmethod
    def by_index(cls, index: Int[np.ndarray, " rows"], count: int) -> Self:
        """Row k is in the group `index[k]`."""
        starts = np.append(0, np.bincount(index, minlength=count).cumsum())
        return cls.of(starts, np.argsort(index, kind="stable"), max(1, len(index)))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def sizes(self) -> Int[np.ndarray, " groups"]:
        return np.diff(self.starts)

    @cached_property
    def owners(self) -> Int[np.ndarray, " entries"]:
        """Each entry's group."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def pattern(self) -> sparse.csr_array:
        """A 1 for each entry, in the entries' order."""
        shape = len(self), self.num_rows
        return sparse.csr_array((np.ones(len(self.members)), self.members, self.starts), shape, copy=True)

    @cached_property
    def gathering(self) -> sparse.csr_array:
        """From the rows to the entries. No value may be empty, so without entries there is an unused one."""
        count = len(self.members)
        starts = np.arange(max(1, count) + 1).clip(max=count)
        return sparse.csr_array((np.ones(count), self.members, starts), (max(1, count), self.num_rows))

    @cached_property
    def summing(self) -> sparse.csr_array:
        """From the result of `gathering` to the groups."""
        count = len(self.members)
        return sparse.csr_array((np.ones(count), np.arange(count), self.starts), (len(self), max(1, count)))

    def total(self, per_entry: PerEntry) -> PerGroup:
        return _times(self.summing, per_entry)

    def to_rows(self, per_entry: PerEntry) -> PerRow:
        """For each row, the sum over the entries that read it."""
        return _times(self.gathering.T, per_entry)

    def most(self, per_entry: PerEntry) -> PerGroup:
        """0 for an empty group."""
        return kernels.largest(self.starts, np.arange(len(self.members)), per_entry)

    def repeated(self, copies: int) -> Self:
        """For so many copies of the rows, one below the other."""
        steps = np.arange(copies)[:, None]
        starts = np.append(0, self.starts[1:] + steps * len(self.members))
        return self.of(starts, (self.members + steps * self.num_rows).ravel(), copies * self.num_rows)


def _times(operator: sparse.sparray, x: PerEntry) -> np.ndarray:
    shape = operator.shape[0], *x.shape[1:]
    return (operator @ x.reshape(len(x), -1)).reshape(shape) if x.size else np.zeros(shape)
