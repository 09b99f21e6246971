"""The forward pass of a state dict, from its modules and from what only the user knows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uamp._util.checks import check_choice, check_count, listed_names, nonnegative_number
from uamp.activations import ACTIVATIONS
from uamp.activations.base import Activation
from uamp.errors import UampError
from uamp.io.models.state_dict.modules import BATCH_NORM, GCN_CONV, LINEAR, SG_CONV, Module, find_modules
from uamp.io.models.state_dict.order import only_order, stated_order
from uamp.models.architectures.gcn import GCN
from uamp.models.architectures.layers import Layer, Network
from uamp.models.architectures.sgc import SGC

IDENTITY = "identity"
BEFORE, AFTER = "before-activation", "after-activation"
KINDS = {kind.lower(): kind for kind in (GCN_CONV, SG_CONV, LINEAR, BATCH_NORM)}

Names = str | Sequence[str]
"""A list of names, or a comma-separated string."""


@dataclass(frozen=True, kw_only=True)
class Forward:
    """What a state dict cannot reveal. `uamp.load_model` explains the fields."""

    activation: str | None = None
    layer_order: Names = ()
    no_activation_after: Names = ()
    ignore_keys: Names = ()
    hops: int | None = None
    normalize: bool = True
    self_loops: bool = True
    batch_norm: str = BEFORE
    batch_norm_eps: float = 1e-5

    def __post_init__(self) -> None:
        if self.activation is not None:
            check_choice(self.activation, [*ACTIVATIONS, IDENTITY], "activation")
        if self.hops is not None:
            check_count(self.hops, "hops", minimum=1)
        for name in ("normalize", "self_loops"):
            if getattr(self, name) not in (True, False):
                raise UampError(f"{name} must be True or False, not {getattr(self, name)!r}")
        for name in ("layer_order", "no_activation_after", "ignore_keys"):
            if not isinstance(getattr(self, name), str | list | tuple):
                raise UampError(f"{name} must be a list of names, not {getattr(self, name)!r}")
        check_choice(self.batch_norm, (BEFORE, AFTER), "place of the batch norm")
        nonnegative_number(self.batch_norm_eps, "batch_norm_eps")

    def model(self, tensors: Mapping[str, Any]) -> tuple[Network, str]:
        """The model, and a description of the forward pass that was understood."""
        modules = self._ordered(self._without_ignored(tensors))
        self._check_fit(modules)
        passed = list(self._with_activations(modules))
        _check_numbering(passed)
        kind = SGC if [module.kind for module in modules] == [SG_CONV] else GCN
        self_loops = bool(self.self_loops and self.normalize)
        model = kind(
            self._layers(passed), normalize=bool(self.normalize), self_loops=self_loops, unchecked_import=True
        )
        width = max(len(module.name) for module in modules)
        return model, "\n".join([*(self._line(part, width) for part in passed), model.describe_operator()])

    def _without_ignored(self, tensors: Mapping[str, Any]) -> Mapping[str, Any]:
        for name in _names(self.ignore_keys):
            kept = {key: tensor for key, tensor in tensors.items() if not f"{key}.".startswith(f"{name}.")}
            if len(kept) == len(tensors):
                raise UampError(f"`ignore_keys=` has {name!r}, which is neither a key nor a module")
            tensors = kept
        return tensors

    def _ordered(self, tensors: Mapping[str, Any]) -> list[Module]:
        entries = [entry.partition(":")[::2] for entry in _names(self.layer_order)]
        for _, kind in entries:
            check_choice(kind.lower() or "linear", KINDS, "kind of layer")
        stated = {name: KINDS[kind.lower()] for name, kind in entries if kind}
        modules = find_modules(
            tensors, stated, hops_given=self.hops is not None, batch_norm_eps=self.batch_norm_eps
        )
        return stated_order(modules, [name for name, _ in entries]) if entries else only_order(modules)

    def _check_fit(self, modules: Sequence[Module]) -> None:
        """Ask for what is missing, and refuse what would have no effect."""
        weighted = [module.name for module in modules if module.kind != BATCH_NORM]
        simple = [module.name for module in modules if module.kind == SG_CONV]
        if not any(module.kind in (GCN_CONV, SG_CONV) for module in modules):
            raise UampError(f"the state dict has no {GCN_CONV} or {SG_CONV}, and a model needs one")
        if simple and self.hops is None:
            raise UampError(
                f"{simple[0]} is an SGConv, whose K is not in the state dict: give it as `hops=`. "
                f"If it only wraps a Linear layer, write {simple[0]}:Linear in `layer_order=`"
            )
        if self.hops is not None and not simple:
            raise UampError("`hops=` is the K of an SGConv, and this model has none")
        if simple and not self.normalize:
            raise UampError(f"{simple[0]} is an SGConv, which always normalises: leave out `normalize=False`")
        if self.activation is None and len(weighted) > 1:
            raise UampError(
                "a state dict does not record its activation: give `activation=`, "
                f"one of {', '.join([*ACTIVATIONS, IDENTITY])}"
            )
        if unknown := [name for name in _names(self.no_activation_after) if name not in weighted]:
            raise UampError(f"`no_activation_after=` names {unknown[0]!r}: choose from {', '.join(weighted)}")

    def _with_activations(self, modules: Sequence[Module]) -> Iterator[Module | Activation]:
        """Insert an activation after each weighted layer but the last, before or after its batch norm."""
        *_, last = (index for index, module in enumerate(modules) if module.kind != BATCH_NORM)
        activation, due = ACTIVATIONS.get(self.activation or IDENTITY), None
        for index, module in enumerate(modules):
            if due and (module.kind != BATCH_NORM or self.batch_norm == AFTER):
                yield due
                due = None
            yield module
            if module.kind != BATCH_NORM and index < last:
                due = None if module.name in _names(self.no_activation_after) else activation

    def _layers(self, passed: Sequence[Module | Activation]) -> tuple[Layer, ...]:
        """Build the layers, folding each batch norm into the weights before it, or else after it."""
        layers: list[Layer] = []
        waiting: list[Module] = []
        for part in passed:
            if isinstance(part, Activation):
                layers[-1] = replace(layers[-1], activation=part)
            elif part.kind != BATCH_NORM:
                hops = {LINEAR: 0, GCN_CONV: 1, SG_CONV: self.hops or 1}[part.kind]
                layers += _after_norms(waiting, Layer(part.weight, part.bias, None, hops))
                waiting = []
            elif layers and layers[-1].activation is None:
                weight, bias = layers[-1].weight * part.weight, layers[-1].bias * part.weight + part.bias
                layers[-1] = replace(layers[-1], weight=weight, bias=bias)
            else:
                waiting.append(part)
        return tuple(layers)

    def _line(self, part: Module | Activation, width: int) -> str:
        if isinstance(part, Activation):
            return f"{'':{width}}  {part.name}"
        detail = {SG_CONV: f", K={self.hops}", BATCH_NORM: f", eps={self.batch_norm_eps:g}"}
        return f"{part.name:{width}}  {part.kind} {part.inputs} -> {part.outputs}{detail.get(part.kind, '')}"


def _check_numbering(passed: Sequence[Module | Activation]) -> None:
    """PyTorch Geometric's Sequential numbers its activations too, so each leaves a gap in the numbers."""
    for before, between, after in zip(passed, passed[1:], passed[2:], strict=False):
        if isinstance(before, Module) and isinstance(between, Activation) and isinstance(after, Module):
            found = re.fullmatch(r"(.*module_)(\d+)", before.name)
            if found and after.name == f"{found[1]}{int(found[2]) + 1}":
                raise UampError(
                    f"by their numbers, no activation lies between {before.name} and {after.name}: "
                    "say where it is with `batch_norm=` or `no_activation_after=`"
                )


def _after_norms(norms: Sequence[Module], layer: Layer) -> list[Layer]:
    if not norms:
        return [layer]
    weight, shift = layer.weight, np.zeros(len(layer.bias))
    for norm in reversed(norms):
        weight, shift = norm.weight[:, None] * weight, shift + norm.bias @ weight
    if layer.hops == 0:
        return [replace(layer, weight=weight, bias=shift + layer.bias)]
    # The rows of S do not sum to 1, so the shift must be added before aggregation, not to the bias.
    return [Layer(weight, shift, None, hops=0), replace(layer, weight=np.eye(len(shift)))]


def _names(names: Names) -> list[str]:
    return [name.replace(" ", "") for name in listed_names(names)]
