"""`uamp.Linear`."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from jaxtyping import Bool

from uamp._kernels.threads import in_order, thread_count
from uamp._util.progress import progress
from uamp._util.runtime import check_memory, runtime
from uamp.certificates.certificate import Guarantee
from uamp.certificates.linear.alone import LoneVerifier
from uamp.certificates.linear.concretization import Disturbance
from uamp.certificates.linear.intermediate_bounds import UNITS_AT_ONCE, IntermediateBounds
from uamp.certificates.linear.norm_bounds import NormBounds
from uamp.certificates.linear.planes.builder import WIDEST_ELLIPSOID
from uamp.certificates.linear.planes.search import PlanesVerifier
from uamp.certificates.linear.verifier import Verifier
from uamp.certificates.linear.work import is_large
from uamp.graphs.graph import Graph
from uamp.models.form.dag import Form
from uamp.models.form.operations import Normalise
from uamp.models.model import Model
from uamp.models.receptive.chunking import (
    chunk_bytes,
    consecutive_groups,
    field_chunks,
    subgraph_chunks,
)
from uamp.models.receptive.field import ReceptiveField, Targets
from uamp.models.receptive.subgraphs import PerTarget
from uamp.specification.attacker import Attacker
from uamp.specification.claim import Claim
from uamp.specification.sparse_threat import Threat
from uamp.specification.threat_model import rotated

PART_ROWS = 50_000  # A larger field goes in parts, each with bounds of its own hidden units.
SLICE_VALUES = 2**22  # In one array, for the margins of a node that is proved alone.
THREADED_PATHS = 10_000  # Less work is mostly Python, which threads cannot share.
ROOM_SHARE = 0.01  # Of delta, for the chance that noise carries an entry far outside the limits.


@dataclass(frozen=True, eq=False, kw_only=True)
class Linear(Attacker):
    """The default proof, by linear bounds on the network.

    With probability 1 - delta over the noise, no perturbation up to the radius changes the label, not even
    one that is chosen after seeing the noise.

    Args:
        norm: 0, 1, 2 or `numpy.inf`, of the change to the whole feature matrix. With 0, the radius is a whole
            number of entries, each of which may move anywhere within the `limits`.
        limits: (low, high), the range that the attacker must keep the features in. Each end is a number, or
            has one for each feature. `norm=0` needs it.
        mask: True where the attacker can touch, or None for everywhere. Its shape is (nodes,), (features,) or
            (nodes, features). With as many nodes as features, write (nodes, 1) or (1, features). The noise
            ignores the mask.

    For a model with several inputs, the norm is over all of them, and `limits` and `mask` may be dicts by
    input. One that the mask leaves out cannot be touched, and one that the limits leave out has none.
    """

    name: ClassVar[str] = "linear"
    guarantee: ClassVar[Guarantee] = "proof"

    def radii(
        self,
        model: Model,
        graph: Graph,
        features: np.ndarray,
        field: ReceptiveField,
        margins: Claim,
        delta: float,
    ) -> PerTarget:
        threat = self.threat_on(field, model.stack_on(graph), features, np.log(ROOM_SHARE) + np.log(delta))
        delta *= 1 if self.limits is None else 1 - ROOM_SHARE
        field, threat = rotated(field, threat, features)
        large = large_nodes(field, threat, model.form_on(graph), features.shape)
        efforts = field.path_counts.clip(max=field.most_rows)
        with progress("certifying", len(efforts), "nodes", efforts.sum()) as advance:
            return proved_radii(
                field, threat, margins, delta, large, lambda done: advance(len(done), efforts[done].sum())
            )


def large_nodes(
    field: ReceptiveField, threat: Threat, whole: Form, shape: tuple[int, ...]
) -> Bool[np.ndarray, " nodes"]:
    """Those that get bounds from norms, which pass through activations only."""
    if whole.beyond_activations:
        return np.zeros(len(field.nodes), bool)
    return is_large(field, threat.widest, whole, shape)


def proved_radii(
    field: ReceptiveField,
    threat: Threat,
    claim: Claim,
    delta: float,
    large: Bool[np.ndarray, " nodes"],
    done: Callable[[Targets], object] = len,
    enough: PerTarget | None = None,
) -> PerTarget:
    """`enough` is as in `Verifier.radii`."""
    radius = np.empty(len(field.nodes))

    def search(verifier: Verifier, chunk: Targets, targets: Targets) -> None:
        radius[targets] = verifier.radii(chunk, None if enough is None else enough[targets])
        done(targets)

    in_chunks(field, threat, claim, delta, large, search)
    return radius


def in_chunks(
    field: ReceptiveField,
    threat: Threat,
    claim: Claim,
    delta: float,
    large: Bool[np.ndarray, " nodes"],
    work: Callable[[Verifier, Targets, Targets], None],
) -> None:
    """On threads. `work` gets a part's verifier, some of that part's rows, and the same rows of the field."""

    def prove(targets: Targets, threads: int) -> None:
        part = field.only(targets)
        own = threat.only(np.searchsorted(field.sources, part.sources))
        problem, positions = (part, Disturbance.of(own, part.noise), delta), np.arange(len(targets))
        if large[targets[0]]:
            check_memory(_bytes_alone(part)[0], f"linear at node {part.nodes[0]}", "leave it out")
            at_once = max(1, SLICE_VALUES // (part.most_rows * own.widest))
            verifier: Verifier = LoneVerifier(part, NormBounds(*problem, threads), claim[targets], at_once)
            chunks = [positions]
        else:
            kind = PlanesVerifier if part.form.beyond_activations else Verifier
            verifier = kind(part, IntermediateBounds(*problem, threads=threads), claim[targets])
            chunks = subgraph_chunks(part, positions, claim.outputs.shape[1] * own.widest)
        for chunk in chunks:
            work(verifier, chunk, targets[chunk])

    for parts, count in _stages(field, large):
        deque(in_order(partial(prove, threads=thread_count() // count), parts, count), maxlen=0)


def _stages(field: ReceptiveField, large: Bool[np.ndarray, " nodes"]) -> Iterator[tuple[list[Targets], int]]:
    """As `_parts`, after the large nodes, of which each is a part."""
    alone = np.flatnonzero(large)[np.argsort(-field.path_counts[large])]
    fitting = (runtime().usual_bytes // _bytes_alone(field)[alone]).clip(1, min(len(alone), thread_count()))
    for count in np.unique(fitting):
        yield list(alone[fitting == count, None]), int(count)
    if (others := np.flatnonzero(~large)).size:
        parts, count = _parts(field.only(others))
        yield [others[part] for part in parts], count


def _bytes_alone(field: ReceptiveField) -> PerTarget:
    rows = field.path_counts.clip(max=field.most_rows)
    return 8 * rows * max(field.widths) * (4 + 7 * len(field.form.activations))


def _parts(field: ReceptiveField) -> tuple[list[Targets], int]:
    """Groups of the nodes, and how many of them fit in memory at once."""
    row_bytes, paths = _bytes_per_row(field), field.path_counts
    part_bytes = min(PART_ROWS * row_bytes, runtime().usual_bytes / 4)
    parts = field_chunks(field, row_bytes, "linear", part_bytes)
    if len(parts) == 1 and max(field.widths[1:], default=0) <= UNITS_AT_ONCE and paths.sum() > THREADED_PATHS:
        # Wide layers share their units among the threads. Narrow ones have to share the nodes.
        parts = consecutive_groups(paths, 1.001 * paths.sum() / thread_count())
    # Those that reach farthest go first, so that a refusal comes at once.
    parts.sort(key=lambda group: -paths[group].max())
    return parts, min(thread_count(), len(parts), int(runtime().usual_bytes // (part_bytes + chunk_bytes())))


def _bytes_per_row(field: ReceptiveField) -> float:
    """The noise, and the hidden units' bounds: one set for the first activation, and several for others."""
    later = max(0, len(field.form.nonlinear) - 1)
    noise, widest = field.noise, max(field.widths)
    ellipsoids = len(field.form.all_of(Normalise)) * min(widest, WIDEST_ELLIPSOID) ** 2
    own_blocks = len(noise.cov) > 1 and (noise.weight is not None or noise.cov.ndim == 3)
    return 8 * (2 * own_blocks * field.widths[0] ** 2 + widest * (20 + 100 * later) + 8 * ellipsoids)
