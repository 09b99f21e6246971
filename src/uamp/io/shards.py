"""Split a job's nodes into shards, written like `3-of-8`, and join the shards' artifacts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int

from uamp.errors import UampError
from uamp.io.artifacts import Record, load_arrays, load_record


def in_shard(nodes: Int[np.ndarray, " nodes"], shard: str | None) -> Int[np.ndarray, " some"]:
    """The nodes of one shard, or all nodes if `shard` is None."""
    index, count = map(int, (shard or "1-of-1").split("-of-"))
    if count > len(nodes):
        raise UampError(f"{len(nodes):,} nodes cannot fill {count} shards: lower the setting `shards`")
    return np.array_split(nodes, count)[index - 1]


def joined_rows(shards: Sequence[Path]) -> dict[str, np.ndarray]:
    """Concatenate the shards' arrays, each of which must have a row for each node."""
    parts = [load_arrays(path) for path in shards]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def joined_record(shards: Sequence[Path]) -> Record:
    """The first shard's record, with the times summed over all shards."""
    records = [load_record(path) for path in shards]
    times = {
        key: _total([record[key] for record in records]) for key in records[0] if key.endswith("seconds")
    }
    return records[0] | times | {"shards": len(shards)}


def _total(seconds: list[Any]) -> Any:
    if isinstance(seconds[0], dict):
        return {method: sum(each[method] for each in seconds) for method in seconds[0]}
    return sum(seconds)
