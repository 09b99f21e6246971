"""`uamp.load_model`: uamp's own files and PyTorch Geometric's state dicts."""

from collections.abc import Mapping
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from uamp.errors import UampError, notice
from uamp.graphs.graph import Graph
from uamp.io.models.files import is_own, parse_model
from uamp.io.models.import_check import checked_import, warn_if_unchecked
from uamp.io.models.state_dict.forward import IDENTITY, Forward, Names
from uamp.io.models.state_dict.tensors import state_dict_in
from uamp.io.tensor_files import read_tensors
from uamp.models.architectures.bound import BoundModel
from uamp.models.architectures.layers import Network

Source = str | PathLike | Mapping[str, Any]


def load_model(
    source: Source,
    *,
    activation: str | None = None,
    layer_order: Names = Forward.layer_order,
    no_activation_after: Names = Forward.no_activation_after,
    hops: int | None = None,
    normalize: bool = Forward.normalize,
    self_loops: bool = Forward.self_loops,
    batch_norm: str = Forward.batch_norm,
    batch_norm_eps: float = Forward.batch_norm_eps,
    ignore_keys: Names = Forward.ignore_keys,
    check_logits: tuple[Graph, ArrayLike, ArrayLike] | None = None,
    regression: bool = False,
) -> Any:
    """A model from uamp's own file, or from a PyTorch Geometric state dict in a file or in memory.

    The options say what a state dict cannot. The architecture that was understood is logged to `uamp`.

    Args:
        activation: its name, or identity. It follows every layer but the last.
        layer_order: all layers' names, where names and shapes allow more than one order. `name:Linear`,
            `name:GCNConv` or `name:SGConv` also settles a layer's kind.
        no_activation_after: the layers that no activation follows, besides the last.
        hops: the K of every `SGConv`.
        normalize, self_loops: `GCNConv`'s `normalize` and `add_self_loops`, for all convolutions.
        batch_norm: `before-activation` or `after-activation`.
        batch_norm_eps: the `eps` of every batch norm.
        ignore_keys: keys or modules that the forward pass does not use, such as the weights of a loss.
        check_logits: a graph, features, and the outputs that your own model gives for them. The import must
            reproduce those. Without this check a state dict gets a warning, and `unchecked_import` is True
            in the model and in its results.
        regression: the outputs are values to report, and not the logits of classes.
    """
    forward = Forward(
        activation=activation,
        layer_order=layer_order,
        no_activation_after=no_activation_after,
        hops=hops,
        normalize=normalize,
        self_loops=self_loops,
        batch_norm=batch_norm,
        batch_norm_eps=batch_norm_eps,
        ignore_keys=ignore_keys,
    )
    model, understood = open_model(source, forward)
    model = replace(model, regression=model.regression or regression)
    if understood:
        notice(f"uamp understood this state dict as:\n{understood}")
    if check_logits is not None:
        if not isinstance(check_logits, tuple | list) or len(check_logits) != 3:
            raise UampError("check_logits must be (graph, features, your model's outputs for them)")
        return checked_import(model, *check_logits, "check_logits")[0]
    warn_if_unchecked(model, "check_logits=(graph, features, outputs), or --check-logits in a command")
    return model


def open_model(source: Source, forward: Forward) -> tuple[Network | BoundModel, str | None]:
    """The model, and for a state dict the forward pass that was understood."""
    if not isinstance(source, str | PathLike):
        return forward.model(state_dict_in(source))
    path = Path(source)
    tensors, metadata = read_tensors(path)
    if is_own(metadata):
        model, _ = parse_model(tensors, metadata, path)
        _check_no_conflict(model, forward, path)
        return model, None
    try:
        return forward.model(state_dict_in(tensors))
    except UampError as error:
        raise UampError(f"{path}: {error}") from None


def _check_no_conflict(model: Network | BoundModel, forward: Forward, path: Path) -> None:
    """uamp's own file records the whole architecture, so an option may only repeat it."""
    stored: dict[str, set | None] = {}
    if isinstance(model, Network):
        activations = {layer.activation.name for layer in model.layers if layer.activation} or {IDENTITY}
        stored = {
            "activation": activations if len(model.layers) > 1 or model.layers[0].activation else None,
            "hops": {layer.hops for layer in model.layers},
            "normalize": {model.normalize},
            "self_loops": {model.self_loops},
        }
    for field in fields(forward):
        value, allowed = getattr(forward, field.name), stored.get(field.name, set())
        if value != field.default and allowed is not None and value not in list(allowed):
            raise UampError(
                f"{path} is uamp's own file, and the architecture that it records differs from "
                f"`{field.name}={value}`: leave that out"
            )
