"""Full-batch AdaBelief that Ctrl-C can stop."""

import time
from collections.abc import Callable

import equinox as eqx
import jax
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PyTree

from uamp.progress import progress

# Python sees no signal while compiled code runs, so the epochs go in chunks of about this length.
CHUNK_SECONDS = 0.2

Epoch = Int[Array, ""]
Loss = Callable[..., Float[Array, ""]]


def minimise(
    loss: Loss, start: PyTree, arguments: tuple, learning_rate: optax.ScalarOrSchedule, epochs: int
) -> PyTree:
    """Descend `loss(parameters, epoch, *arguments)`. The result does not depend on the chunks."""
    carry, done, chunk = (start, _initial_state(start, learning_rate)), 0, 1
    with progress("training", epochs, "epochs") as advance:
        while done < epochs:
            began, end = time.perf_counter(), min(done + chunk, epochs)
            span = np.array([done, end], np.int32)
            carry = jax.block_until_ready(_descend(loss, carry, arguments, learning_rate, span))
            advance(end - done)
            done = end
            if time.perf_counter() - began < CHUNK_SECONDS:
                chunk *= 2
    return carry[0]


@eqx.filter_jit
def _initial_state(start: PyTree, learning_rate: optax.ScalarOrSchedule) -> optax.OptState:
    return optax.adabelief(learning_rate).init(start)


@eqx.filter_jit
def _descend(
    loss: Loss,
    carry: tuple[PyTree, optax.OptState],
    arguments: tuple,
    learning_rate: optax.ScalarOrSchedule,
    span: Int[np.ndarray, "2"],
) -> tuple[PyTree, optax.OptState]:
    def step(epoch: Epoch, carry: tuple) -> tuple:
        parameters, state = carry
        gradient = eqx.filter_grad(loss)(parameters, epoch, *arguments)
        updates, state = optax.adabelief(learning_rate).update(gradient, state)
        return eqx.apply_updates(parameters, updates), state

    return jax.lax.fori_loop(span[0], span[1], step, carry)
