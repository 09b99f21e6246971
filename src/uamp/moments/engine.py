"""Walk a network with a mean and a covariance. Linear steps are exact; a rule handles each activation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import assert_never

import numpy as np
from jaxtyping import Float

from uamp.activations import Activation
from uamp.models.receptive import ReceptiveField
from uamp.models.steps import Activate, Aggregate, Mix, Shift, Step
from uamp.moments.covariance import Covariance
from uamp.moments.dense_planes import DensePlanes
from uamp.moments.factored_pairs import FactoredPairs, input_covariance
from uamp.moments.patterns import Pattern
from uamp.moments.plan import Plan
from uamp.moments.sparse_pairs import SparsePairs
from uamp.runtime import runtime
from uamp.threads import one_blas_thread


@dataclass(frozen=True, eq=False)
class State:
    mean: Float[np.ndarray, "nodes width"]
    cov: Covariance
    carried: Float[np.ndarray, "nodes vectors width"]
    """Vectors u whose `u u'` a truncated method subtracts. Inside `cov` they would fill every pair."""


Rule = Callable[[Activation, State], State]


def walk(
    field: ReceptiveField, plan: Plan, rule: Rule, advance: Callable[[float], object] | None = None
) -> State:
    """The state at the logits. `advance` is told of each step's share of the field's nodes."""
    (first, *patterns), dense = plan.patterns, _dense_layout()
    if first is None:
        assert field.noise.coupling is not None
        cov: Covariance = dense.kronecker(field.noise.coupling, field.noise.blocks()[0])
    else:
        cov = input_covariance(field.noise, first)
    state, remaining = (
        State(field.inputs, cov, np.zeros((len(field.inputs), 0, field.widths[0]))),
        iter(patterns),
    )
    with one_blas_thread():
        for step in plan.steps:
            state = take(step, state, rule, next(remaining) if isinstance(step, Aggregate) else None)
            if advance:
                advance(len(field.nodes) / len(plan.steps))
    return state


def take(step: Step, state: State, rule: Rule, pattern: Pattern = None) -> State:
    match step:
        case Aggregate(operator):
            cov = state.cov
            if pattern is None and isinstance(cov, FactoredPairs | SparsePairs):
                cov = _dense_layout().from_pairs(cov.expanded() if isinstance(cov, FactoredPairs) else cov)
            return State(step(state.mean), cov.aggregate(operator, pattern), step(state.carried))
        case Mix(weight):
            return State(step(state.mean), state.cov.mix(weight), step(state.carried))
        case Shift():
            return replace(state, mean=step(state.mean))
        case Activate(activation):
            return rule(activation, state)
        case _:
            assert_never(step)


def _dense_layout() -> type[DensePlanes]:
    if runtime().device == "cpu":
        return DensePlanes
    from uamp.devices import chosen_device
    from uamp.moments.device_planes import DevicePlanes

    chosen_device()  # A missing GPU is an error even for a graph that stays sparse.
    return DevicePlanes  # type: ignore[return-value]
