"""`uamp.from_torch`. It loads PyTorch only when it is called."""

from typing import Any

from numpy.typing import ArrayLike

from uamp.errors import UampError
from uamp.models.architectures.imported import ImportedModel
from uamp.models.architectures.probes import Task


def from_torch(
    module: Any,
    first: Any,
    /,
    *args: Any,
    inputs: Any = None,
    output: str | int | None = None,
    regression: bool | None = None,
    multilabel: bool | None = None,
    threshold: ArrayLike | None = None,
    **kwargs: Any,
) -> ImportedModel:
    """The model `module(first, *args, **kwargs)`, as a function of its inputs and its graph.

    It is exact if all its operations fit uamp's form, and otherwise opaque. The graph that it was given is
    `model.graph`. It follows other graphs too, unless `model.why_bound` gives a reason.

    Args:
        module: a `torch.nn.Module` in evaluation mode.
        inputs: the tensor that noise and attacks change, or a dict of several by name, wherever they are
            passed. By default it is `first`, or its `x` or `x_dict`.
        output: the key or position of the outputs, if the module returns several.
        regression: True if the outputs are values to report, and False if they are the logits of classes.
            None takes them for logits, but stops where they do not look so.
        multilabel: True if each output has a label of its own. False if the largest output is the label,
            although each has a sigmoid of its own.
        threshold: a single output, or one of a multi-label model, has the label 1 above it. It is on the
            scale of the module's own output: one number, or one for each. None is the logit 0.
    """
    if not hasattr(module, "named_modules"):
        raise UampError(f"expected a torch.nn.Module, not a {type(module).__name__}: see uamp.from_function")
    from uamp.io.models.pytorch.conversion import converted

    return converted(module, (first, *args), kwargs, inputs, output, Task(regression, multilabel, threshold))
