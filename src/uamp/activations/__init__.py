"""Activation functions, one in each file."""

from uamp._util.checks import check_choice
from uamp.activations.base import Activation
from uamp.activations.gelu import GELU
from uamp.activations.relu import ReLU
from uamp.activations.sigmoid import Sigmoid
from uamp.activations.tanh import Tanh

ACTIVATIONS: dict[str, Activation] = {each.name: each for each in (ReLU(), GELU(), Tanh(), Sigmoid())}


def activation_of(given: str | Activation) -> Activation:
    if isinstance(given, Activation):
        return given
    check_choice(given, ACTIVATIONS, "activation")
    return ACTIVATIONS[given]


def is_built_in(activation: Activation) -> bool:
    return type(activation) is type(ACTIVATIONS.get(activation.name))
