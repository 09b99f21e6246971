"""`uamp.from_torch`. It loads PyTorch only when it is called."""

from typing import Any

from uamp.errors import UampError
from uamp.models.architectures.bound import GraphModel


def from_torch(
    module: Any, features: Any, /, *args: Any, regression: bool = False, **kwargs: Any
) -> GraphModel:
    """The model `module(features, *args, **kwargs)`, on its one graph, which is `model.graph`.

    It is exact if all its operations fit uamp's form, and otherwise opaque. An exact one is checked against
    the module on other features.

    Args:
        module: a `torch.nn.Module` in evaluation mode.
        features: (nodes, features), or a `Data` object if `forward` takes one.
        regression: the outputs are values to report, and not the logits of classes.
    """
    if not hasattr(module, "named_modules"):
        raise UampError(f"expected a torch.nn.Module, not a {type(module).__name__}: see uamp.from_function")
    from uamp.io.models.pytorch.conversion import converted

    return converted(module, features, args, kwargs, regression=regression)
