"""Propagate a mean and a covariance. Linear operations are exact, and an update handles each activation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from uamp._kernels.threads import one_blas_thread
from uamp._util.runtime import runtime
from uamp.activations.base import Activation
from uamp.models.form.evaluation import aggregated, mapped
from uamp.models.form.operations import Aggregate, Bias, Entrywise, LinearMap, Scale
from uamp.models.form.walk import Rules, forward
from uamp.models.receptive.field import ReceptiveField
from uamp.moments.covariance.base import Covariance
from uamp.moments.covariance.dense.host import DenseCovariance
from uamp.moments.covariance.patterns import Pattern
from uamp.moments.covariance.plan import Plan
from uamp.moments.covariance.sparse.blocks import SparseCovariance
from uamp.moments.covariance.sparse.factored import FactoredCovariance, input_covariance
from uamp.moments.covariance.stacking import StackedActivations, StackedLinearMap


@dataclass(frozen=True, eq=False)
class State:
    mean: Float[np.ndarray, "nodes width"]
    cov: Covariance
    shifts: Float[np.ndarray, "nodes vectors width"]
    """Vectors u whose `u u'` a truncated method subtracts. Inside `cov` they would fill every pair."""


Expandable = Activation | StackedActivations
Update = Callable[[Expandable, State], State]
"""From the moments of an activation's input to those of its output."""


def linear_response(
    state: State, mean: Float[np.ndarray, "nodes width"], slope: Float[np.ndarray, "nodes width"]
) -> State:
    """The state after a map with this mean that scales each deviation by its slope."""
    return State(mean, state.cov.activate(slope, np.zeros_like(slope)), slope[:, None] * state.shifts)


def propagated(
    field: ReceptiveField, plan: Plan, update: Update, advance: Callable[[float], object] | None = None
) -> State:
    """The state at the logits. `advance` is told of each hop's share of the field's nodes."""
    (first, *patterns), dense, (rows, width) = plan.patterns, _dense_layout(), field.inputs.shape
    if first is None:
        assert field.noise.coupling is not None
        cov: Covariance = dense.kronecker(field.noise.coupling, field.noise.blocks()[0])
    else:
        cov = input_covariance(field.noise, first)
    rules = MomentRules(update, iter(patterns), lambda: advance and advance(len(field.nodes) / len(patterns)))
    with one_blas_thread():
        return forward(plan.chain, rules, State(field.inputs, cov, np.zeros((rows, 0, width))))


@dataclass(frozen=True)
class MomentRules(Rules):
    """For a chain. `stacking.py` has the rules that turn sums and concatenations into one."""

    analysis = "the moments"
    update: Update
    patterns: Iterator[Pattern]
    """One for each hop."""
    after_hop: Callable[[], object] = lambda: None

    def aggregate(self, op: Aggregate, state: State) -> State:
        cov, pattern = state.cov, next(self.patterns)
        if pattern is None and isinstance(cov, FactoredCovariance | SparseCovariance):
            cov = _dense_layout().from_pairs(cov.expanded() if isinstance(cov, FactoredCovariance) else cov)
        cov = cov.aggregate(op.operator, pattern)
        self.after_hop()
        return State(aggregated(op.operator, state.mean), cov, aggregated(op.operator, state.shifts))

    def linear_map(self, op: LinearMap, state: State) -> State:
        weight = op.weight
        return State(mapped(state.mean, weight), state.cov.linear_map(weight), mapped(state.shifts, weight))

    def stacked_linear_map(self, op: StackedLinearMap, state: State) -> State:
        return State(op(state.mean), state.cov.stacked_linear_map(op), op(state.shifts))

    def bias(self, op: Bias, state: State) -> State:
        return replace(state, mean=state.mean + op.constant)

    def scale(self, op: Scale, state: State) -> State:
        return linear_response(state, state.mean * op.factor, op.factor)

    def entrywise(self, op: Entrywise, state: State) -> State:
        return self.update(op.activation, state)

    def stacked_activations(self, op: StackedActivations, state: State) -> State:
        return self.update(op, state)


def _dense_layout() -> type[DenseCovariance]:
    if runtime().device == "cpu":
        return DenseCovariance
    from uamp._util.devices import chosen_device
    from uamp.moments.covariance.dense.device import DeviceCovariance

    chosen_device()  # A missing GPU is an error even for a graph that stays sparse.
    return DeviceCovariance  # type: ignore[return-value]
