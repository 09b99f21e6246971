"""Models as safetensors files, with a JSON record. A GCN or SGC has `layers.N.weight` and `layers.N.bias`."""

import json
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from uamp._util.checks import finite_array
from uamp.activations import activation_of, is_built_in
from uamp.errors import UampError
from uamp.io.artifacts import Record, damaged, make_record, parse_record, replacing
from uamp.io.models.form_files import FORM_VERSION, parse_form, stored_form
from uamp.io.tensor_files import read_tensors
from uamp.models.architectures.bound import BoundModel
from uamp.models.architectures.gcn import GCN
from uamp.models.architectures.layers import Layer, Network
from uamp.models.architectures.opaque import OpaqueModel
from uamp.models.architectures.sgc import SGC
from uamp.models.form.operations import Entrywise
from uamp.models.model import Model

KINDS: dict[str, type[Network]] = {"GCN": GCN, "SGC": SGC}


def save_model(model: Model, path: str | Path) -> None:
    """Write a `GCN`, an `SGC` or an exact import as a safetensors file, which `load_model` reads."""
    if isinstance(model, OpaqueModel):
        raise model.refusal("save_model")
    if not isinstance(model, Network | BoundModel):
        raise UampError(
            f"save_model writes a uamp.GCN or SGC, or an exact import, not a {type(model).__name__}"
        )
    write_model(model, Path(path), make_record({}))


def write_model(model: Network | BoundModel, path: Path, record: Record) -> None:
    if isinstance(model, BoundModel):
        activations = [op.activation for op in model.form.all_of(Entrywise)]
        (tensors, own), settings = stored_form(model), {}
    else:
        activations = [layer.activation for layer in model.layers if layer.activation]
        (tensors, own), settings = (
            _stored_layers(model),
            {"normalize": model.normalize, "self_loops": model.self_loops},
        )
    if foreign := [each for each in activations if not is_built_in(each)]:
        raise UampError(f"a model file cannot hold the activation {foreign[0]}, which is not one of uamp's")
    # Flags that are off are left out, so that earlier releases open the file too.
    common = {
        field.name: value for field in fields(Model) if (value := getattr(model, field.name)) is not False
    }
    metadata = {
        "record": json.dumps(record | own | {"kind": type(model).__name__, "network": settings | common})
    }
    with replacing(path) as temporary:
        contiguous = {name: np.ascontiguousarray(array) for name, array in tensors.items()}
        temporary.write_bytes(safetensors.numpy.save(contiguous, metadata))


def _stored_layers(model: Network) -> tuple[dict[str, np.ndarray], Record]:
    tensors: dict[str, np.ndarray] = {}
    layers = []
    for index, layer in enumerate(model.layers):
        tensors |= {f"layers.{index}.weight": layer.weight, f"layers.{index}.bias": layer.bias}
        settings = layer.activation.settings if layer.activation else {}
        layers.append(
            {"activation": layer.activation and layer.activation.name, "hops": layer.hops, **settings}
        )
    return tensors, {"layers": layers}


def read_model(path: Path) -> tuple[Network, Record]:
    """Read a model that the workflow wrote. If it is damaged, the error says to make it again."""
    try:
        stored = read_tensors(path)
    except UampError:
        raise damaged(path) from None
    model, record = parse_model(*stored, path)
    if not isinstance(model, Network):
        raise damaged(path)
    return model, record


def is_own(metadata: Mapping[str, str]) -> bool:
    return '"format_version"' in metadata.get("record", "")


def parse_model(
    tensors: Mapping[str, Any], metadata: Mapping[str, str], path: Path
) -> tuple[Network | BoundModel, Record]:
    record = parse_record(metadata.get("record", ""), path, newest=FORM_VERSION)
    try:
        if record["kind"] == BoundModel.__name__:
            return replace(parse_form(tensors, record), **record["network"]), record
        layers = tuple(_layer(tensors, index, layer, path) for index, layer in enumerate(record["layers"]))
        return KINDS[record["kind"]](layers, **record.get("network", {})), record
    except UampError:
        raise
    except (LookupError, TypeError, ValueError):
        raise damaged(path) from None


def _layer(tensors: Mapping[str, Any], index: int, described: Record, path: Path) -> Layer:
    settings = {key: value for key, value in described.items() if key not in ("activation", "hops")}
    return Layer(
        finite_array(tensors[f"layers.{index}.weight"], f"the weights in {path}"),
        finite_array(tensors[f"layers.{index}.bias"], f"the biases in {path}"),
        described["activation"] and activation_of(described["activation"], **settings),
        described["hops"],
    )
