"""The fitting loop, for every kind of model. Ctrl-C can stop it."""

import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PyTree

from uamp._util.devices import on_device
from uamp.errors import UampError

# Python sees no signal while compiled code runs, so the steps go in chunks of about this length.
CHUNK_SECONDS = 0.2

Module = TypeVar("Module", bound=eqx.Module)
Step = Int[Array, ""]
Scalar = Float[Array, ""]
Loss = Callable[..., tuple[Scalar, Any]]
"""`loss(model, step, *arguments)` gives its value, and the model with any running statistics updated."""
Optimiser = Callable[[optax.ScalarOrSchedule], optax.GradientTransformation]


class Fit(Generic[Module]):
    """A model on its way down a loss, in float32. The optimiser is made from the learning rate."""

    def __init__(
        self, loss: Loss, model: Module, optimiser: Optimiser, learning_rate: optax.ScalarOrSchedule
    ) -> None:
        self.learning_rate, self._loss, self._optimiser = learning_rate, loss, optimiser
        self._rate_in_words = "" if callable(learning_rate) else f" at the learning rate {learning_rate:g}"
        with on_device(double=False):
            self._model = as_float32(model)
            self._state = _initial_state(optimiser, learning_rate, self._model)

    def run(
        self, steps: int, *arguments: Any, advance: Callable[[float], object] = lambda steps: None
    ) -> None:
        """So many steps on one batch. The result does not depend on the chunks."""
        done, chunk = 0, 1
        with on_device(double=False):
            while done < steps:
                began, end = time.perf_counter(), min(done + chunk, steps)
                self._model, self._state = _descend(
                    self._loss,
                    self._optimiser,
                    self.learning_rate,
                    self._model,
                    self._state,
                    arguments,
                    np.array([done, end], np.int32),
                )
                if steps > 1:  # After a single step, the caller prepares the next batch meanwhile.
                    jax.block_until_ready(self._state)
                advance(end - done)
                done, chunk = end, chunk * (2 if time.perf_counter() - began < CHUNK_SECONDS else 1)

    def result(self) -> Module:
        """With NumPy arrays in float64."""
        model = as_float64(self._model)
        if not all(np.isfinite(array).all() for array in jax.tree.leaves(model)):
            raise UampError(f"training diverged{self._rate_in_words}: lower it")
        return model


@eqx.filter_jit
def _initial_state(
    optimiser: Optimiser, learning_rate: optax.ScalarOrSchedule, model: eqx.Module
) -> optax.OptState:
    return optimiser(learning_rate).init(model)


@eqx.filter_jit
def _descend(
    loss: Loss,
    optimiser: Optimiser,
    learning_rate: optax.ScalarOrSchedule,
    model: Module,
    state: optax.OptState,
    arguments: tuple,
    span: Int[np.ndarray, "2"],
) -> tuple[Module, optax.OptState]:
    def step(number: Step, carry: tuple) -> tuple:
        model, state = carry
        gradient, model = eqx.filter_grad(loss, has_aux=True)(model, number, *arguments)
        updates, state = optimiser(learning_rate).update(gradient, state)
        return eqx.apply_updates(model, updates), state

    return jax.lax.fori_loop(span[0], span[1], step, (model, state))


def as_float32(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda array: jnp.asarray(array, jnp.float32), tree)


def as_float64(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda array: np.asarray(array, np.float64), tree)
