"""Each expansion's update at an activation: the paper's Taylor methods, and the pseudo-Taylor one (PTPE).

Below, m, C and v are the mean, covariance and variances of the activation's input, d1 and d2 its first
two derivatives at m, o the entrywise product, and `u = d2 o v / 2` the shift of the mean.
"""

import numpy as np
from jaxtyping import Float

from uamp.moments.expansions.rules import Expandable, State, linear_response


def first_order(activation: Expandable, state: State) -> State:
    """Mean f(m), covariance `d1 d1' o C` (Eq. 38, 39, 43 and 44)."""
    value, slope, _ = activation.taylor(state.mean)
    return linear_response(state, value, slope)


def network_truncated(activation: Expandable, state: State) -> State:
    """First order, beside the shift `s <- d1 o s + u`: Eq. 41's Hessian trace, by the chain update."""
    value, slope, curvature = activation.taylor(state.mean)
    shift = _mean_shift(curvature, state.cov.variances())
    linear = linear_response(state, value, slope)
    return State(value, linear.cov, linear.shifts.sum(axis=1, keepdims=True) + shift[:, None])


def layer_truncated(activation: Expandable, state: State) -> State:
    """Mean f(m) + u, covariance `d1 d1' o C - u u'` (Eq. 33 and 34)."""
    value, slope, curvature = activation.taylor(state.mean)
    shift = _mean_shift(curvature, state.cov.variances() - np.sum(state.shifts**2, axis=1))
    linear = linear_response(state, value, slope)
    return State(value + shift, linear.cov, np.concatenate([linear.shifts, shift[:, None]], axis=1))


def gaussian_closure(activation: Expandable, state: State) -> State:
    """Mean f(m) + u, covariance `d1 d1' o C + d2 d2' o C o C / 2` (Eq. 33 and 36)."""
    value, slope, curvature = activation.taylor(state.mean)
    shift = _mean_shift(curvature, state.cov.variances())
    return State(value + shift, state.cov.activate(slope, curvature), state.shifts)


def _mean_shift(
    curvature: Float[np.ndarray, "nodes width"], variances: Float[np.ndarray, "nodes width"]
) -> Float[np.ndarray, "nodes width"]:
    return curvature * variances / 2


def ptpe_update(activation: Expandable, state: State) -> State:
    """Mean E f, covariance `E f' E f'^T o C + E f'' E f''^T o C o C / 2` (Eq. 45 and 46).

    The expectations take each input entry for a Gaussian. C is the input's covariance, and o is entrywise.
    """
    value, slope, curvature = activation.expected(state.mean, state.cov.variances())
    return State(value, state.cov.activate(slope, curvature), state.shifts)
