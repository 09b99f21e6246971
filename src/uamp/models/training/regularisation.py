"""What training may add to the cross-entropy, and the checks of those options."""

from dataclasses import dataclass
from numbers import Real

from uamp._util.checks import check_count, nonnegative_number
from uamp.activations.leaky_relu import LeakyReLU
from uamp.activations.relu import ReLU
from uamp.errors import UampError
from uamp.models.architectures.layers import Network
from uamp.noise.edges import EdgeNoise
from uamp.noise.kinds import Noise, check_noise

BOUND_SHARE = 0.25
VALIDATION_SHARE = 0.2


@dataclass(frozen=True, kw_only=True)
class Regularisation:
    """The options of `uamp.train` under the same names."""

    weight_decay: float
    dropout: float
    noise: Noise | None
    radius: float
    bound_share: float | None
    patience: int | None
    validation_share: float | None

    def __post_init__(self) -> None:
        nonnegative_number(self.weight_decay, "`weight_decay=`")
        nonnegative_number(self.radius, "`radius=`")
        _check_share(self.dropout, "dropout", may_be=0)
        if self.noise is not None:
            check_noise(self.noise)
        if isinstance(self.noise, EdgeNoise):
            raise UampError("training takes noise on the features, and not EdgeNoise")
        if self.bound_share is not None:
            _check_share(self.bound_share, "bound_share", may_be=1)
            if not self.radius:
                raise UampError("`bound_share=` has no effect without a positive `radius=`")
        if self.patience is not None:
            check_count(self.patience, "`patience=`", minimum=1)
        if self.validation_share is not None:
            _check_share(self.validation_share, "validation_share")
            if self.patience is None:
                raise UampError("`validation_share=` is for early stopping, which `patience=` turns on")

    def check_model(self, model: Network) -> None:
        if not self.radius:
            return
        if len(model.layers) > 2:
            raise UampError(
                f"the loss at `radius=` takes one or two convolutions, not {len(model.layers)}: "
                "train a deeper model with `weight_decay=` or under noise"
            )
        if not isinstance(activation := model.layers[0].activation, ReLU | LeakyReLU | None):
            raise UampError(
                f"the loss at `radius=` takes relu or leaky_relu, not {activation}: "
                "train this model with `weight_decay=` or under noise"
            )


def _check_share(value: object, name: str, may_be: int | None = None) -> None:
    """Between 0 and 1. Only the end `may_be` is allowed itself."""
    if not isinstance(value, Real) or not (0 < float(value) < 1 or value == may_be):
        low, high = "at least" if may_be == 0 else "above", "at most" if may_be == 1 else "below"
        raise UampError(f"`{name}=` must be {low} 0 and {high} 1, not {value!r}")
