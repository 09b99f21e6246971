"""Activation functions, one in each file."""

from uamp._util.checks import check_choice
from uamp.activations.base import Activation
from uamp.activations.elu import ELU
from uamp.activations.gelu import GELU, TanhGELU
from uamp.activations.leaky_relu import LeakyReLU
from uamp.activations.relu import ReLU
from uamp.activations.sigmoid import Sigmoid
from uamp.activations.silu import SiLU
from uamp.activations.softplus import Softplus
from uamp.activations.tanh import Tanh

ACTIVATIONS: dict[str, Activation] = {
    each.name: each
    for each in (ReLU(), GELU(), Tanh(), Sigmoid(), LeakyReLU(), ELU(), TanhGELU(), SiLU(), Softplus())
}


def activation_of(given: str | Activation, **settings: float) -> Activation:
    if isinstance(given, Activation):
        return given
    check_choice(given, ACTIVATIONS, "activation")
    return type(ACTIVATIONS[given])(**settings) if settings else ACTIVATIONS[given]


def is_built_in(activation: Activation) -> bool:
    return type(activation) is type(ACTIVATIONS.get(activation.name))
