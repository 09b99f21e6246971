"""The paper's six moment methods (Appendix B), each a rule for one activation.

Below, m, C and v are the mean, covariance and variances of the activation's input, d1 and d2 its first
two derivatives, o the entrywise product, and `u = d2 o v / 2`.
"""

from dataclasses import KW_ONLY, dataclass
from typing import get_args

import numpy as np
from jaxtyping import Float

from uamp.activations import Activation
from uamp.checks import check_choice
from uamp.models.receptive import ReceptiveField
from uamp.moments.chunked_walk import ChunkedWalk, OwnMoments
from uamp.moments.engine import Rule, State, walk
from uamp.moments.patterns import Layout
from uamp.moments.plan import Plan
from uamp.moments.result import Moments
from uamp.progress import progress

ENTRIES_AT_ONCE = 2**18


def _first_order(activation: Activation, state: State) -> State:
    """Mean f(m), covariance `d1 d1' o C` (Eq. 38, 39, 43 and 44)."""
    value, slope, _ = activation.taylor(state.mean)
    return linear_response(state, value, slope)


def _network_truncated(activation: Activation, state: State) -> State:
    """First order, beside the shift `s <- d1 o s + u`: Eq. 41's Hessian trace, by the chain rule."""
    value, slope, curvature = activation.taylor(state.mean)
    bend = _bend(curvature, state.cov.variances())
    linear = linear_response(state, value, slope)
    return State(value, linear.cov, linear.carried.sum(axis=1, keepdims=True) + bend[:, None])


def _layer_truncated(activation: Activation, state: State) -> State:
    """Mean f(m) + u, covariance `d1 d1' o C - u u'` (Eq. 33 and 34)."""
    value, slope, curvature = activation.taylor(state.mean)
    bend = _bend(curvature, state.cov.variances() - np.sum(state.carried**2, axis=1))
    linear = linear_response(state, value, slope)
    return State(value + bend, linear.cov, np.concatenate([linear.carried, bend[:, None]], axis=1))


def _gaussian_closure(activation: Activation, state: State) -> State:
    """Mean f(m) + u, covariance `d1 d1' o C + d2 d2' o C o C / 2` (Eq. 33 and 36)."""
    value, slope, curvature = activation.taylor(state.mean)
    bend = _bend(curvature, state.cov.variances())
    return State(value + bend, state.cov.activate(slope, curvature), state.carried)


def _pseudo_taylor(activation: Activation, state: State) -> State:
    """The Gaussian closure with E f, E f' and E f'' for the values at the mean (Eq. 45 and 46)."""
    value, slope, curvature = activation.expected(state.mean, state.cov.variances())
    return State(value, state.cov.activate(slope, curvature), state.carried)


def linear_response(
    state: State, mean: Float[np.ndarray, "nodes width"], slope: Float[np.ndarray, "nodes width"]
) -> State:
    """The state after a map with this mean that scales each deviation by its slope."""
    return State(mean, state.cov.activate(slope, np.zeros_like(slope)), slope[:, None] * state.carried)


def _bend(
    curvature: Float[np.ndarray, "nodes width"], variances: Float[np.ndarray, "nodes width"]
) -> Float[np.ndarray, "nodes width"]:
    return curvature * variances / 2


RULES: dict[str, Rule] = {
    "t1": _first_order,
    "t2-tr": _network_truncated,
    "1d-t1": _first_order,
    "1d-t2-tr": _layer_truncated,
    "1d-t2-gc": _gaussian_closure,
    "ptpe": _pseudo_taylor,
}


@dataclass(frozen=True)
class Expansion:
    """A moment method that needs no samples. `layout` changes its speed and memory, never its result."""

    name: str = "ptpe"
    _: KW_ONLY
    layout: Layout = "auto"

    def __post_init__(self) -> None:
        check_choice(self.name, RULES, "expansion")
        check_choice(self.layout, get_args(Layout), "layout")

    def moments(self, field: ReceptiveField, *, whole: bool) -> Moments:
        rule = RULES[self.name]
        with progress("propagating", len(field.nodes), "nodes") as advance:
            if whole:
                state = walk(field, Plan.of(field, whole=True, layout=self.layout), rule, advance)
            mean, blocks, carried = (
                OwnMoments.of(state) if whole else ChunkedWalk(rule, self.layout, advance)(field)
            )
        if self.name == "t2-tr":
            mean = mean + carried.sum(axis=1)
        cov = None
        if whole:
            vectors = carried.swapaxes(0, 1).reshape(carried.shape[1], mean.size)
            cov = -vectors.T @ vectors
            state.cov.add_to(cov)
        node_cov = _node_covariances(blocks, carried)
        return Moments(method=self.name, nodes=field.nodes, mean=mean, node_cov=node_cov, cov=cov)


def _node_covariances(
    blocks: Float[np.ndarray, "nodes width width"], carried: Float[np.ndarray, "nodes vectors width"]
) -> Float[np.ndarray, "nodes width width"]:
    """`blocks - u u'`, made symmetric. It overwrites `blocks`, which many classes make the largest array."""
    cov = np.require(blocks, requirements=["C", "W", "O"])
    step = max(1, ENTRIES_AT_ONCE // cov[0].size)
    for start in range(0, len(cov), step):
        part, vectors = cov[start : start + step], carried[start : start + step]
        if vectors.size:
            part -= vectors.mT @ vectors
        part[:] = (part + part.mT) / 2
    return cov
