"""Divide a receptive field's output nodes into chunks whose work fits in memory."""

import numpy as np
from jaxtyping import Float

from uamp._util.runtime import check_memory, runtime
from uamp.models.receptive.field import ReceptiveField, Targets

CHUNK_VALUES = 2**24  # An upper estimate of the numbers in one array of a chunk of subgraphs.
_ARRAYS_ALIVE = 6


def consecutive_groups(cost: Float[np.ndarray, " targets"], limit: float) -> list[Targets]:
    """Each group costs about `limit`. A target that costs more is a group of its own."""
    alone = cost > limit
    group = np.cumsum(np.where(alone, 0, cost)) // limit
    return np.split(np.arange(len(cost)), np.flatnonzero((np.diff(group) > 0) | alone[1:] | alone[:-1]) + 1)


def field_chunks(field: ReceptiveField, bytes_per_row: float, work: str, limit: float) -> list[Targets]:
    """For work on `field.only(chunk)`, whose memory follows the rows."""
    if field.most_rows * bytes_per_row <= limit:
        return [np.arange(len(field.nodes))]
    cost = field.path_counts.clip(max=field.most_rows) * bytes_per_row
    heaviest = field.only(cost.argmax(keepdims=True))
    check_memory(heaviest.most_rows * bytes_per_row, f"{work} at node {heaviest.nodes[0]}", "leave it out")
    return consecutive_groups(cost, min(limit, runtime().usual_bytes))


def subgraph_chunks(field: ReceptiveField, targets: Targets, values_per_row: int) -> list[Targets]:
    """Positions in `targets`, for work on a subgraph for each target."""
    cost = _subgraph_bytes(field, targets, values_per_row)
    check_memory(cost.max(), "one node's receptive field", "leave out the hubs with `nodes=`")
    return consecutive_groups(cost, chunk_bytes())


def most_at_once(field: ReceptiveField, targets: Targets, values_per_row: int) -> int:
    """How many times these values fit on the largest of the targets' subgraphs. At least once."""
    return max(1, int(runtime().usual_bytes // _subgraph_bytes(field, targets, values_per_row).max()))


def _subgraph_bytes(
    field: ReceptiveField, targets: Targets, values_per_row: int
) -> Float[np.ndarray, " targets"]:
    whole_field = sum(operator.shape[1] * values_per_row + operator.nnz for operator in field.operators)
    whole_field += sum(groups.num_rows + len(groups.members) for groups in field.groupings) * values_per_row
    values = np.minimum(field.path_counts[targets] * values_per_row, max(whole_field, values_per_row))
    return 8 * _ARRAYS_ALIVE * values


def chunk_bytes() -> float:
    """The memory of one chunk of subgraphs."""
    return min(8 * _ARRAYS_ALIVE * CHUNK_VALUES, runtime().usual_bytes / 2)
