"""Models as safetensors files: `layers.N.weight` as (in, out), `layers.N.bias`, and a JSON record."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from uamp._util.checks import finite_array
from uamp.activations import activation_of, is_built_in
from uamp.errors import UampError
from uamp.io.artifacts import Record, damaged, make_record, parse_record, replacing
from uamp.io.tensor_files import read_tensors
from uamp.models.architectures.gcn import GCN
from uamp.models.architectures.layers import Layer, Network
from uamp.models.architectures.sgc import SGC

KINDS: dict[str, type[Network]] = {"GCN": GCN, "SGC": SGC}


def save_model(model: Network, path: str | Path) -> None:
    """Write `model` for `load_model`."""
    if not isinstance(model, Network):
        raise UampError(f"save_model writes a uamp.GCN or SGC, not a {type(model).__name__}")
    if own := [f for layer in model.layers if (f := layer.activation) and not is_built_in(f)]:
        raise UampError(f"a model file cannot hold the activation {own[0]}, which is not one of uamp's")
    write_model(model, Path(path), make_record({}))


def write_model(model: Network, path: Path, record: Record) -> None:
    tensors = {
        f"layers.{index}.{name}": np.ascontiguousarray(getattr(layer, name))
        for index, layer in enumerate(model.layers)
        for name in ("weight", "bias")
    }
    layers = [
        {"activation": layer.activation and layer.activation.name, "hops": layer.hops}
        for layer in model.layers
    ]
    network = {name: value for name, value in vars(model).items() if name != "layers"}
    if not model.unchecked_import:
        del network["unchecked_import"]  # So that earlier releases open the file too.
    own = {"kind": type(model).__name__, "layers": layers, "network": network}
    metadata = {"record": json.dumps(record | own)}
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(tensors, metadata))


def read_model(path: Path) -> tuple[Network, Record]:
    """Read a model that the workflow wrote. If it is damaged, the error says to make it again."""
    try:
        stored = read_tensors(path)
    except UampError:
        raise damaged(path) from None
    return parse_model(*stored, path)


def is_own(metadata: Mapping[str, str]) -> bool:
    return '"format_version"' in metadata.get("record", "")


def parse_model(
    tensors: Mapping[str, Any], metadata: Mapping[str, str], path: Path
) -> tuple[Network, Record]:
    try:
        record = parse_record(metadata["record"], path)
        layers = tuple(
            Layer(
                finite_array(tensors[f"layers.{index}.weight"], f"the weights in {path}"),
                finite_array(tensors[f"layers.{index}.bias"], f"the biases in {path}"),
                layer["activation"] and activation_of(layer["activation"]),
                layer["hops"],
            )
            for index, layer in enumerate(record["layers"])
        )
        return KINDS[record["kind"]](layers, **record.get("network", {})), record
    except (KeyError, TypeError):
        raise damaged(path) from None
