"""The moment method `auto`."""

from contextlib import suppress
from dataclasses import dataclass

from uamp.errors import TooLarge
from uamp.models.receptive.opaque_field import Field, OpaqueField
from uamp.moments.expansions.method import Expansion
from uamp.moments.result import Moments
from uamp.moments.sampling.method import Sampling

OPAQUE_DRAWS = 1_250  # They give the standard deviations to 2%, and each is a whole forward pass.


@dataclass(frozen=True)
class Automatic:
    """`ptpe` where the model allows it and the memory suffices, and otherwise sampling."""

    name = "auto"

    def moments(self, field: Field, *, whole: bool) -> Moments:
        if isinstance(field, OpaqueField):
            return Sampling(draws=OPAQUE_DRAWS).moments(field, whole=whole)
        if not (field.noise.law and field.noise.law.approximation):
            with suppress(TooLarge):
                return Expansion("ptpe").moments(field, whole=whole)
        return Sampling().moments(field, whole=whole)
