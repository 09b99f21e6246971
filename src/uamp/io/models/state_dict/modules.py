"""Tell from a state dict's keys and shapes which modules it holds."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from uamp._util.checks import finite_array, refuse_entries
from uamp.errors import UampError

GCN_CONV, SG_CONV, LINEAR, BATCH_NORM = "GCNConv", "SGConv", "Linear", "BatchNorm"
SUPPORTED = f"uamp supports {GCN_CONV}, {SG_CONV}, {LINEAR} and {BATCH_NORM}"
UNNAMED = "model"  # The name of a module that was saved on its own.

# Parts of keys that identify an unsupported layer, even if its other keys look like a supported one's.
TELLTALES = {
    "att_src": "GATConv",
    "att_l": "GATConv",
    "att": "GATv2Conv or GATConv",
    "lin_l": "SAGEConv",
    "lin_rel": "GraphConv",
    "lin_root": "ClusterGCNConv",
    "lin_key": "TransformerConv or ResGatedGraphConv",
    "lin_msg": "GeneralConv",
    "lin_src": "GENConv or GATConv",
    "eps": "GINConv",
    "weight1": "GCN2Conv",
    "mean_scale": "GraphNorm",
}

_KIND_IN_NAME = re.compile("conv|gc|lin|fc", re.IGNORECASE)

Parameters = dict[str, Float[np.ndarray, "..."]]


@dataclass(frozen=True, eq=False)
class Module:
    name: str
    kind: str
    weight: Float[np.ndarray, "inputs *outputs"]
    """(in, out), or a batch norm's scale for each channel."""
    bias: Float[np.ndarray, " outputs"]

    @property
    def inputs(self) -> int:
        return len(self.weight)

    @property
    def outputs(self) -> int:
        return len(self.bias)


def family(name: str) -> tuple[str, ...]:
    """The name without its numbers, so that conv1 and conv2 are one family."""
    return tuple(re.split(r"\d+", name))


def find_modules(
    tensors: Mapping[str, Any], stated: Mapping[str, str], *, hops_given: bool, batch_norm_eps: float
) -> dict[str, Module]:
    """The state dict's modules by name. `stated` maps names to the layer kinds that the user gave."""
    groups = _group(tensors)
    possible = {name: _possible_kinds(name, parameters, tensors) for name, parameters in groups.items()}
    for name, kind in stated.items():
        # A module whose only part is a Linear layer called `lin` looks like an SGConv.
        if name in possible and kind not in possible[name] + (LINEAR,) * (SG_CONV in possible[name]):
            raise UampError(f"{name} cannot be a {kind}: its keys and shapes are a {possible[name][0]}'s")
    known = {name: kinds[0] for name, kinds in possible.items() if len(kinds) == 1} | dict(stated)
    new_layout = any("lin.weight" in group and "lin.bias" not in group for group in groups.values())
    convolutions = [
        name for name, kinds in possible.items() if known.get(name, kinds[0]) in (GCN_CONV, SG_CONV)
    ]

    def kind_of(name: str) -> str:
        if name in known:
            return known[name]
        relatives = {kind for other, kind in known.items() if family(other) == family(name)}
        if SG_CONV in possible[name]:
            if hops_given and convolutions == [name]:
                return SG_CONV
            # If other convolutions have a bias, a layer without one may be of another kind.
            odd = any("bias" in groups[other] for other in convolutions) and not _KIND_IN_NAME.search(name)
            if not hops_given and (not odd or relatives == {GCN_CONV}):
                return GCN_CONV
            raise _undecided(name, GCN_CONV, SG_CONV, LINEAR)
        if new_layout:
            return LINEAR
        if len(relatives) == 1 and relatives <= {GCN_CONV, LINEAR} and _KIND_IN_NAME.search(name):
            return relatives.pop()
        raise _undecided(name, LINEAR, GCN_CONV)

    _refuse_parts_of_convolutions([name for name in groups if name not in stated], convolutions)
    return {name: _module(name, kind_of(name), groups[name], batch_norm_eps) for name in groups}


def _undecided(name: str, *kinds: str) -> UampError:
    return UampError(
        f"the keys of {name} fit a {' or a '.join(kinds)}: list the layers in `layer_order=`, "
        f"with {' or '.join(f'{name}:{kind}' for kind in kinds)} for it"
    )


def _refuse_parts_of_convolutions(names: Sequence[str], convolutions: Sequence[str]) -> None:
    """Refuse Linear layers inside an unsupported convolution, which could pass for a chain of layers."""
    families = set(map(family, convolutions))
    for name in names:
        owners = [name[: dot.start()] for dot in re.finditer(r"\.", name)]
        for owner in owners:
            if family(owner) in families or (re.search(r"conv\d*$", owner) and name not in convolutions):
                raise UampError(
                    f"{owner} is a layer of another kind, to judge by its part {name}, and {SUPPORTED}"
                )


def _group(tensors: Mapping[str, Any]) -> dict[str, Parameters]:
    """Each module's parameters."""
    for telltale, layer in TELLTALES.items():
        for key in tensors:
            if found := re.match(rf"(.+\.)?{telltale}(\.|$)", key):
                owner = (found[1] or UNNAMED).rstrip(".")
                raise UampError(f"{owner} is a {layer}, to judge by its key {key}, and {SUPPORTED}")
    paths = {key: f".{key}".rpartition(".")[0] for key in tensors}
    groups: dict[str, Parameters] = {}
    for key, path in paths.items():
        parent, _, last = path.rpartition(".")
        # A convolution keeps its weight in `lin`, but a model's own Linear layer often has that name too.
        siblings = (other for other in paths.values() if other not in (path, parent))
        inner = last in ("lin", "module") and not any(other.startswith(f"{parent}.") for other in siblings)
        name = (parent if inner else path)[1:] or UNNAMED
        parameter = ("lin." if inner and last == "lin" else "") + key.rpartition(".")[2]
        if parameter != "num_batches_tracked":
            groups.setdefault(name, {})[parameter] = finite_array(tensors[key], key)
    return groups


def _possible_kinds(name: str, parameters: Parameters, tensors: Mapping[str, Any]) -> tuple[str, ...]:
    keys, shapes = set(parameters), {key: array.shape for key, array in parameters.items()}
    if keys - {"weight", "bias"} == {"running_mean", "running_var"}:
        if len(set(shapes.values())) == 1 and len(shapes["running_mean"]) == 1:
            return (BATCH_NORM,)
    elif keys - {"bias"} == {"weight"} and len(shapes["weight"]) == 2:
        layouts = zip((LINEAR, GCN_CONV), shapes["weight"], strict=True)
        if kinds := tuple(kind for kind, outputs in layouts if shapes.get("bias", (outputs,)) == (outputs,)):
            return kinds
    elif len(shapes.get("lin.weight", ())) == 2:
        others = {key: shape for key, shape in shapes.items() if key != "lin.weight"}
        if not others:
            return GCN_CONV, SG_CONV
        for kind, bias in ((GCN_CONV, "bias"), (SG_CONV, "lin.bias")):
            if others == {bias: shapes["lin.weight"][:1]}:
                return (kind,)
    listed = ", ".join(f"{key} {shape}" for key, shape in shapes.items())
    one_vector = keys <= {"weight", "bias"} and len(shapes.get("weight", ())) == 1
    what = (
        "a LayerNorm, a PReLU, the weights of a loss or a BatchNorm without running statistics"
        if one_vector
        else "unknown"
    )
    own = [key for key in tensors if (key.rpartition(".")[0] or UNNAMED) == name] or [name]
    raise UampError(
        f"the layer {name}, with {listed}, is {what}, and {SUPPORTED}. If the forward pass does not use it, "
        f"give `ignore_keys={shlex.quote(','.join(own))}`"
    )


def _module(name: str, kind: str, parameters: Parameters, batch_norm_eps: float) -> Module:
    if kind == BATCH_NORM:
        variance = parameters["running_var"] + batch_norm_eps
        refuse_entries(variance, variance <= 0, f"the running variance of {name}, plus eps,", "positive")
        scale = parameters.get("weight", 1) / np.sqrt(variance)
        return Module(name, kind, scale, parameters.get("bias", 0) - scale * parameters["running_mean"])
    if "lin.weight" in parameters:
        weight = parameters["lin.weight"].T
    else:
        weight = parameters["weight"].T if kind == LINEAR else parameters["weight"]
    bias = parameters.get("bias", parameters.get("lin.bias", np.zeros(weight.shape[1])))
    return Module(name, kind, np.ascontiguousarray(weight), bias)
