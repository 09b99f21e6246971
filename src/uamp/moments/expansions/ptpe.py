"""The pseudo-Taylor polynomial expansion (PTPE), to second order."""

from uamp.moments.expansions.rules import Expandable, State


def ptpe_update(activation: Expandable, state: State) -> State:
    """Mean E f, covariance `E f' E f'^T o C + E f'' E f''^T o C o C / 2` (Eq. 45 and 46).

    The expectations take each input entry for a Gaussian. C is the input's covariance, and o is entrywise.
    """
    value, slope, curvature = activation.expected(state.mean, state.cov.variances())
    return State(value, state.cov.activate(slope, curvature), state.shifts)
