"""The linear model whose slopes are the means, over the noise, of a model's own.

The slope at the mean would overlook every unit that only the noise turns on.
"""

from dataclasses import replace

import numpy as np

from uamp.models.form.dag import Form
from uamp.models.form.evaluation import Signal, mapped
from uamp.models.form.jacobians import Linearising, with_jacobians
from uamp.models.form.operations import Entrywise, Operation, Scale
from uamp.models.form.walk import forward
from uamp.models.receptive.chunking import chunk_bytes
from uamp.models.receptive.field import ReceptiveField
from uamp.moments.sampling.passes import Work


def slope_bytes(field: ReceptiveField) -> float:
    """The memory of one draw."""
    work = Work(field.form, field.inputs.shape)
    units = sum(rows * width for rows, width in work.units.values())
    return 8 * (3 * field.most_rows * field.most_channels + 4 * units + 6 * work.on_entries)


def mean_linear_form(field: ReceptiveField, draws: int, rng: np.random.Generator) -> Form:
    """For changes of the input, so its biases do not count."""
    form, noise, weight = field.form, field.noise, field.noise.weight
    if form.is_linear:
        return form
    batch = int(np.clip(chunk_bytes() / slope_bytes(field), 1, draws))
    # Where the first weight widens, it is cheaper to draw before it.
    widens = weight is not None and len(weight) <= weight.shape[1]
    means: dict[Operation, tuple[Signal, ...]] = {}
    for change in (replace(noise, weight=None) if widens else noise).batches(rng, draws, batch):
        noisy = field.inputs[:, None] + (mapped(change, weight) if widens else change)
        forward(form, rules := _Slopes(), noisy, until=form.nonlinear[-1])
        for op, own in rules.factors.items():
            before = means.get(op, (0,) * len(own))
            means[op] = tuple(x + y.sum(axis=1) / draws for x, y in zip(before, own, strict=True))
    slopes = {op: Scale(*means.pop(op)) for op in form.activations}
    return with_jacobians(form, means).replaced(slopes)


class _Slopes(Linearising):
    def entrywise(self, op: Entrywise, x: Signal) -> Signal:
        self.factors[op] = (op.activation.slope(x),)
        return op.activation.function(x)
