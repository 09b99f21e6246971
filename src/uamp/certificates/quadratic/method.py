"""`uamp.Quadratic`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from jaxtyping import Shaped

from uamp._kernels.threads import in_order, thread_count
from uamp._util.checks import check_count
from uamp._util.progress import progress
from uamp.attacks.attack import smallest_moves
from uamp.certificates.certificate import Guarantee
from uamp.certificates.linear.concretization import Disturbance
from uamp.certificates.linear.intermediate_bounds import IntermediateBounds
from uamp.certificates.linear.method import Linear
from uamp.certificates.quadratic.search import searched_radius
from uamp.certificates.quadratic.unstable_units import leak_of
from uamp.graphs.graph import Graph
from uamp.models.model import Model
from uamp.models.receptive.field import ReceptiveField
from uamp.models.receptive.subgraphs import PerTarget
from uamp.noise.laws import hoeffding_tail
from uamp.specification.attacker import Attacker, Mask
from uamp.specification.claim import Claim

END_SHARE = 0.03  # Of delta, for each end of a unit's interval. Any value is valid.


@dataclass(frozen=True, eq=False, kw_only=True)
class Quadratic:
    """The proof of `Linear` in the L2 norm, made tighter for ReLU and leaky ReLU by a semidefinite bound.

    A unit is unstable if the noise and the attacker together may take its input across zero.

    Args:
        max_units: a node with more unstable units than this keeps the radius of `Linear`.
        mask: as in `Linear`.
    """

    name: ClassVar[str] = "quadratic"
    guarantee: ClassVar[Guarantee] = "proof"
    norm: ClassVar[float] = 2
    max_units: int = 400
    mask: Mask | None = None

    def __post_init__(self) -> None:
        check_count(self.max_units, "max_units", minimum=0)
        Attacker(mask=self.mask)

    def prove(
        self,
        model: Model,
        graph: Graph,
        features: np.ndarray,
        field: ReceptiveField,
        margins: Claim,
        delta: float,
    ) -> tuple[PerTarget, Shaped[np.ndarray, " targets"]]:
        """Each node's radius, and the name of the method that gave it."""
        field.form.require_only_activations(self.name, "use `linear`, or under noise `sampled`")
        leaks = [leak_of(op) for op in field.form.activations]
        first = Linear(mask=self.mask)
        linear = first.radii(model, graph, features, field, margins, delta)
        radius, threat = linear.copy(), first.threat_on(field, model.stack_on(graph), features)
        # The noise enters squared, which needs tails as light as a Gaussian's.
        if leaks and (not field.noise.law or field.noise.law.tail_bound()[0] is hoeffding_tail):
            found = smallest_moves(field, features, threat, margins, float(np.finfo(float).eps), seed=0)
            leading = (margins.values > margins.rounding).all(axis=1)
            targets = np.flatnonzero(leading & np.isfinite(found.size)).tolist()

            def improved(target: int) -> float:
                own = field.only(np.array([target]))
                disturbance = Disturbance.of(
                    threat.only(np.searchsorted(field.sources, own.sources)), own.noise
                )
                hidden = IntermediateBounds(own, disturbance, delta, END_SHARE)
                one, ends = margins[np.array([target])], (linear[target], (1 - 1e-6) * found.size[target])
                return searched_radius(own, hidden, one, *ends, self.max_units)

            with progress("quadratic", len(targets), "nodes") as advance:
                for target, better in zip(targets, in_order(improved, targets, thread_count()), strict=True):
                    radius[target] = better
                    advance(1)
        return radius, np.where(radius > linear, self.name, Linear.name)
