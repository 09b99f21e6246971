"""`uamp.attack`: perturbations that change labels, which bound every sound radius from above."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike, DTypeLike

from uamp._util.checks import check_count, check_delta
from uamp._util.frames import RowKind, Rows, frame
from uamp._util.progress import progress
from uamp.attacks.ceiling import NoisyNode
from uamp.attacks.pgd import DescentSearch
from uamp.attacks.search import NO_MOVE, Found, Move, Search
from uamp.attacks.sparse_search import SparseSearch
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.architectures.opaque import Features, Outputs
from uamp.models.inputs import GivenFeatures, Stack
from uamp.models.model import Model, ready_model
from uamp.models.receptive.field import Targets
from uamp.models.receptive.opaque_field import Field, Neighbourhoods, OpaqueField, any_field
from uamp.models.receptive.subgraphs import PerTarget
from uamp.noise.kinds import GivenNoise, IndependentNoise
from uamp.specification.attacker import Attacker, Limits, Mask
from uamp.specification.claim import ROUNDING, Claim, claim_for
from uamp.specification.sparse_threat import SparseThreat, Threat
from uamp.specification.threat_model import Room, ThreatModel, rotated

if TYPE_CHECKING:
    from pandas import DataFrame

NO_FLIP = -1


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Attack(Rows):
    """For each node on its own, the smallest change to the noiseless features that was found to flip it.

    Under noise, `radius` is the ceiling: the delta-quantile of that size over draws of the noise.
    Row k belongs to node `nodes[k]`. Where none was found, `radius` is infinite and `new_label` is -1.
    A multi-label model flips if any of the node's labels does, and a regression if an output passes a limit.
    """

    nodes: Int[np.ndarray, " nodes"]
    """The nodes' row numbers in the graph."""
    label: Int[np.ndarray, "nodes *outputs"] | None
    """The noiseless prediction. A multi-label model has one for each output, and a regression has none."""
    new_label: Int[np.ndarray, "nodes *outputs"] | None
    """The prediction after the perturbation."""
    radius: Float[np.ndarray, " nodes"]
    """The size of the smallest perturbation that was found. It is 0 where a limit is broken without one."""
    output: Int[np.ndarray, " nodes"] | None = None
    """For a regression or a multi-label model: the output that passes its limit or threshold, or -1."""
    value: Float[np.ndarray, " nodes"] | None = None
    """That output after the perturbation, or NaN."""
    norm: float
    """The norm that measures that size."""
    interval: Float[np.ndarray, "nodes 2"] | None = None
    """Under noise, the ends of a 95% confidence interval for the ceiling."""
    row_kind: RowKind = "node"
    """What `nodes` numbers, as in `model.row_kind`: `node`, `edge`, `graph` or `row`."""
    _moves: list[Move] = field(repr=False)
    _basis: Float[np.ndarray, "features coordinates"] | None = field(repr=False)
    _stack: Stack = field(repr=False)

    def perturbation(self, node: int) -> Any:
        """What to add to the features to flip the node with this number. Under noise there is none.

        It is a matrix, or for a model with several inputs a dict with one for each.
        """
        return self._by_input(node, np.asarray)

    def entries(self, node: int) -> Any:
        """The row and the column of each entry that it changes, likewise. With `norm=0` they are few."""
        return self._by_input(node, np.argwhere)

    def _by_input(self, node: int, view: Callable[[np.ndarray], np.ndarray]) -> Any:
        parts = {name: view(part) for name, part in self._stack.split(self._stacked(node)).items()}
        return parts if len(parts) > 1 else parts.popitem()[1]

    def _stacked(self, node: int) -> Features:
        if self.interval is not None:
            raise UampError(
                "under noise each draw has its own perturbation: attack the noisy features for one"
            )
        check_count(node, "node", minimum=0)
        row = int((self.nodes == node).argmax())
        if self.nodes[row] != node:
            raise UampError(f"node {node} is not among the nodes that were attacked")
        if np.isinf(self.radius[row]):
            raise UampError(f"no perturbation was found that flips node {node}")
        touched, move = self._moves[row]
        whole = np.zeros(self._stack.shape)
        if len(touched):
            whole[touched] = move if self._basis is None else move @ self._basis.T
        return whole

    def to_frame(self) -> "DataFrame":
        """A row for each node: `node`, `label`, `radius`, `new_label`, and under noise `low` and `high`.

        A regression or a multi-label model has `output` and `value` in the place of `new_label`.
        """
        low, high = (None, None) if self.interval is None else self.interval.T
        columns = {
            self.row_kind: self.nodes,
            "label": self.label,
            "radius": self.radius,
            "new_label": self.new_label if self.output is None else None,
            "output": self.output,
            "value": self.value,
        }
        return frame(columns | {"low": low, "high": high})

    def _heading(self) -> str:
        return (
            f"Attack{' under noise' * (self.interval is not None)}, L{self.norm:g} norm: "
            f"{np.isfinite(self.radius).sum():,} of {len(self.nodes):,} {self.row_kind}s "
            + ("passed a limit" if self.label is None else "were flipped")
        )


def attack(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    *,
    norm: float = 2,
    mask: Mask | None = None,
    limits: Limits | None = None,
    noise: GivenNoise | None = None,
    delta: float = 0.05,
    draws: int = 200,
    nodes: ArrayLike | None = None,
    below: ArrayLike | None = None,
    above: ArrayLike | None = None,
    dtype: DTypeLike = np.float32,
    seed: int = 0,
) -> Attack:
    """Search for the smallest change to the features that flips each node's label, for an `Attack`.

    Args:
        norm: 0, 1, 2 or `numpy.inf`, of the change to the whole feature matrix. 0 counts the changed entries.
        limits: (low, high), the range that the features must stay in. `norm=0` needs it.
        mask: True where the attacker can touch: (nodes,), (features,) or (nodes, features). None for all.
            Both may be dicts by input, as in `Linear`.
        noise: if given, the radius is the ceiling that no proof with this noise and `delta` can exceed. It is
            estimated from so many `draws`, and costs about as much as `draws * delta * 4` attacks.
        nodes: node numbers, names or a boolean mask, to work on their receptive fields only.
        below, above: for a regression, the limits on its outputs that the change must break, as in `certify`.
        dtype: `numpy.float32` or `numpy.float64`. The new label leads by enough to hold in this arithmetic.
            An opaque model has its own.
        seed: for the draws, and for the restarts of the nodes that resist the first descent.
    """
    check_count(seed, "seed", minimum=0)
    if dtype not in (np.float32, np.float64, "float32", "float64"):
        raise UampError(f"dtype must be numpy.float32 or numpy.float64, not {dtype!r}")
    attacker = Attacker(norm=norm, mask=mask, limits=limits)
    model = ready_model(model, graph, features)
    stack, clean = model.stack_on(graph), model.shaped_features(graph, features)
    receptive = any_field(model, graph, clean, IndependentNoise(0), nodes)
    epsilon, precision = float(np.finfo(np.dtype(dtype)).eps), ROUNDING
    if isinstance(receptive, OpaqueField):
        epsilon, precision = receptive.model.epsilon, max(ROUNDING, 100 * receptive.model.epsilon)
    rows, search = receptive.nodes, partial(smallest_moves, epsilon=epsilon, seed=seed)
    claim = claim_for(model, graph, rows, receptive.logits(), below=below, above=above, precision=precision)
    threat = attacker.threat_on(receptive, stack, clean)
    if noise is not None:
        noise = stack.noise(noise)
        _check_ceiling(delta, draws)
    radius, outputs, moves = search(receptive, clean, threat, claim)
    found = Attack(
        nodes=rows,
        label=claim.label,
        radius=radius,
        norm=threat.norm,
        row_kind=model.row_kind,
        _moves=moves,
        _basis=threat.basis if isinstance(threat, ThreatModel) else None,
        _stack=stack,
        **_failures(model, claim, radius, outputs),
    )
    if noise is None:
        return found
    radii = np.empty((len(rows), 3))
    around = Neighbourhoods(receptive).around if isinstance(receptive, OpaqueField) else receptive.only
    with progress("attacking under noise", len(radii), "nodes") as advance:
        for target, node in enumerate(rows):
            own = around(np.array([target]))
            values = clean[own.sources].astype(float)
            distribution = noise.on(graph, own.sources, values)
            noisy = NoisyNode(own, claim[np.array([target])], values, distribution, (seed, node))
            move = found._stacked(node)[own.sources] if np.isfinite(radius[target]) else 0 * values
            again = partial(
                _attack_draws, threat.only(np.searchsorted(receptive.sources, own.sources)), values, search
            )
            radii[target], outputs[target] = noisy.quantile(again, move, delta, draws)
            advance(1)
    failures = _failures(model, claim, radii[:, 0], outputs)
    return replace(found, radius=radii[:, 0], interval=radii[:, 1:], **failures)


def _failures(model: Model, claim: Claim, radius: PerTarget, outputs: Outputs) -> dict[str, Any]:
    """The fields of an `Attack` that say how the claim failed, at these outputs."""
    found, labels = np.isfinite(radius), claim.labels_at(outputs)
    fields = {"new_label": None if labels is None else np.where(found, labels.T, NO_FLIP).T}
    if model.regression or model.multilabel:
        output = np.abs(claim.rows(claim.at(outputs[:, None]).argmin(axis=2)))[:, 0].argmax(axis=1)
        value = outputs[np.arange(len(output)), output]
        fields |= {"output": np.where(found, output, NO_FLIP), "value": np.where(found, value, np.nan)}
    return fields


def _check_ceiling(delta: float, draws: int) -> None:
    check_delta(delta)
    check_count(draws, "draws", minimum=1)
    if draws * delta < 1:
        raise UampError(f"{draws} draws cannot show a quantile of {delta:g}: use at least {1 / delta:.0f}")


def _attack_draws(
    threat: Threat,
    clean: Features,
    search: Callable[..., Found],
    copies: Field,
    features: Features,
    claim: Claim,
) -> Found:
    rows = np.arange(len(features)) % len(clean)
    threat = threat.only(rows)
    if threat.room:
        # Noise changes how far each limit is, but what the mask forbids stays so.
        (down, up), change = threat.room, (features - clean[rows]) * (sum(threat.room) > 0)
        threat = replace(threat, room=Room((down + change).clip(min=0), (up - change).clip(min=0)))
    return search(copies, features, threat, claim)


def smallest_moves(
    field: Field, features: np.ndarray, threat: Threat, claim: Claim, epsilon: float, seed: int
) -> Found:
    """For each row, the smallest that is found to break its claim. One that is broken already needs none."""
    if not isinstance(field, OpaqueField):
        field, threat = rotated(field, threat, features)
    kind = SparseSearch if isinstance(threat, SparseThreat) else DescentSearch
    search = kind(field, features, threat, claim, epsilon, seed)  # type: ignore[arg-type]
    flip = (
        partial(_flip_nearby, search, Neighbourhoods(field))
        if isinstance(field, OpaqueField)
        else search.flip
    )
    holds, size, outputs = claim.holds, np.zeros(len(field.nodes)), claim.outputs.copy()
    moves = [NO_MOVE] * len(size)
    with progress("attacking", len(size), "nodes") as advance:
        for chunk in search.chunks():
            if (targets := chunk[holds[chunk]]).size:
                size[targets], outputs[targets], found = flip(targets)
                for target, move in zip(targets, found, strict=True):
                    moves[target] = move
            advance(len(chunk))
    broken = claim.fails(outputs[:, None])[:, 0] & ~np.isnan(outputs).any(axis=1)
    return Found(np.where(broken, size, np.inf), outputs, moves)


def _flip_nearby(search: Search, neighbourhoods: Neighbourhoods, target: Targets) -> Found:
    """For an opaque model. A move from the target's neighbourhood counts if it flips on the whole graph."""
    whole, claim = neighbourhoods.whole.only(target), search.claim[target]
    for near in (neighbourhoods.around(target), whole):
        own = replace(search, field=near, threat=search.threat.only(near.sources), claim=claim)
        size, outputs, ((rows, values),) = own.flip(np.zeros(1, int))
        if np.isinf(size[0]):
            return Found(size, outputs, [Move(rows, values)])
        moved = whole.inputs.copy()
        if search.epsilon > ROUNDING:
            # The rounding inside the model is unknown, so it must get the very numbers that flipped it.
            values = (moved[rows] + values).astype(np.float32).astype(float) - moved[rows].astype(np.float32)
        moved[rows] += values
        outputs = replace(whole, inputs=moved).logits()
        if near.model is whole.model or claim.at(outputs[None]).min() < 0:
            break
    return Found(np.array([np.linalg.norm(values.ravel(), own.threat.norm)]), outputs, [Move(rows, values)])
