"""Exact relabelling: two inputs get the same number if and only if they are equal.

All numbers here count from 0 and do not exceed the number of things numbered, so that two fit in 64 bits.
"""

import numpy as np
import pandas as pd
from jaxtyping import Int

Ranks = Int[np.ndarray, "..."]


def pair_ranks(first: Ranks, second: Ranks) -> Ranks:
    """Number the pairs `(first, second)` in order of first appearance. The arguments broadcast."""
    return _ranks(_paired(first, second))


def _paired(first: Ranks, second: Ranks) -> Ranks:
    return first * (int(second.max(initial=0)) + 1) + second


def _ranks(codes: Ranks) -> Ranks:
    return pd.factorize(codes.ravel(), size_hint=min(codes.size, 2**16))[0].reshape(codes.shape)


def sequence_ranks(
    values: Int[np.ndarray, " entries"], lengths: Int[np.ndarray, " sequences"]
) -> Int[np.ndarray, " sequences"]:
    """Number the sequences that are concatenated in `values`. Each pass halves them, pair by pair."""
    while lengths.max(initial=0) > 1:
        even = np.insert(values + 1, lengths.cumsum()[lengths & 1 == 1], 0)
        values, lengths = _paired(even[::2], even[1::2]), (lengths + 1) >> 1
        if values.max() >= 2**31:  # Smaller values can be paired again without renumbering.
            values = _ranks(values)
    ranks = np.zeros(len(lengths), np.int64)
    ranks[lengths > 0] = _ranks(values) + 1
    return ranks


def multiset_ranks(
    values: Int[np.ndarray, " entries"], owners: Int[np.ndarray, " entries"], count: int
) -> Int[np.ndarray, " count"]:
    """Number the multisets of the values that belong to each of `count` owners."""
    bits = int(values.max(initial=0)).bit_length()
    ordered = np.sort(owners << bits | values) & ((1 << bits) - 1)
    return sequence_ranks(ordered, np.bincount(owners, minlength=count))


def row_ranks(rows: Int[np.ndarray, "... length"]) -> Ranks:
    """Number the multisets along the last axis."""
    lengths = np.full(rows.shape[:-1], rows.shape[-1])
    return sequence_ranks(np.sort(rows).ravel(), lengths.ravel()).reshape(lengths.shape)


def pairs_within(classes: Ranks) -> int:
    """How many pairs share a class."""
    sizes = np.bincount(classes)
    return int((sizes * (sizes - 1) // 2).sum())
