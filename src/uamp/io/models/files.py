"""Models as safetensors files, with a JSON record. A GCN or SGC has `layers.N.weight` and `layers.N.bias`."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from uamp._util.checks import check_file, finite_array
from uamp.activations import activation_of, is_built_in
from uamp.errors import UampError, notice
from uamp.io.artifacts import Record, damaged, make_record, parse_record, replacing
from uamp.io.models.form_files import IMPORT_VERSION, parse_import, stored_import
from uamp.models.architectures.gcn import GCN, SGC
from uamp.models.architectures.imported import ExactModel
from uamp.models.architectures.layers import Layer, Network
from uamp.models.architectures.opaque import OpaqueModel
from uamp.models.model import UNCHECKED, UNRECORDED, Model
from uamp.models.program.traced import Untraceable

KINDS: dict[str, type[Network]] = {"GCN": GCN, "SGC": SGC}
HOW_TO_EXPORT = """Weights alone do not say what a module computes. Load them into it, and export that:
    model = uamp.from_torch(net.eval(), x, edge_index)
    uamp.save_model(model, "model.safetensors")"""


def load_model(path: str | Path, *, regression: bool = False, **architecture: Any) -> Any:
    """The model in a file that `save_model`, `uamp train` or the workflow wrote.

    Args:
        regression: the outputs are values to report, and not the logits of classes.
        architecture: refused, because the file records it.
    """
    if architecture or not isinstance(path, str | os.PathLike):
        raise UampError(f"load_model takes a file that uamp saved, and no architecture. {HOW_TO_EXPORT}")
    check_file(path := Path(path), "model")
    tensors, text = _contents(path)
    if not text:
        raise UampError(f"{path} is damaged, or is not a model that uamp saved. {HOW_TO_EXPORT}")
    model, _ = _parsed(tensors, text, path)
    if model.unchecked_import:
        notice(f"{path} gets no certificate or bound: {UNCHECKED}")
    if not regression or model.regression:
        return model
    if model.head not in (None, UNRECORDED):
        raise UampError(
            f"{path} was saved without its module's last {model.head}, so its outputs are not the module's "
            "values: import that again, with uamp.from_torch(..., regression=True)"
        )
    return replace(model, regression=True, multilabel=False, threshold=Model.threshold)


def save_model(model: Model, path: str | Path) -> None:
    """Write a `GCN`, an `SGC` or an exact import as a safetensors file, which `load_model` reads."""
    if isinstance(model, OpaqueModel):
        raise model.refusal("save_model")
    if not isinstance(model, Network | ExactModel):
        raise UampError(
            f"save_model writes a uamp.GCN or SGC, or an exact import, not a {type(model).__name__}"
        )
    write_model(model, Path(path), make_record({}))


def write_model(model: Network | ExactModel, path: Path, record: Record) -> None:
    if isinstance(model, ExactModel):
        activations = [op.activation for op in model.form.activations]
        (tensors, own), settings = stored_import(model), {}
    else:
        activations = [layer.activation for layer in model.layers if layer.activation]
        (tensors, own), settings = (
            _stored_layers(model),
            {"normalize": model.normalize, "self_loops": model.self_loops},
        )
    if foreign := [each for each in activations if not is_built_in(each)]:
        raise UampError(f"a model file cannot hold the activation {foreign[0]}, which is not one of uamp's")
    common = {field.name: getattr(model, field.name) for field in fields(Model)}
    common = {name: value for name, value in common.items() if value != getattr(Model, name)}
    record = record | own | {"kind": type(model).__name__, "network": settings | common}
    tensors = {name: np.ascontiguousarray(array) for name, array in tensors.items()}
    metadata = {"record": json.dumps(record | {"sha256": _checksum(tensors, record)})}
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(tensors, metadata))


def _checksum(tensors: Mapping[str, np.ndarray], record: Record) -> str:
    digest = hashlib.sha256(json.dumps(record).encode())
    for name, array in sorted(tensors.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()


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
    model, record = _parsed(*_contents(path), path)
    if not isinstance(model, Network):
        raise damaged(path)
    return model, record


def _contents(path: Path) -> tuple[dict[str, np.ndarray], str]:
    """The tensors and the record. Both are empty if uamp did not write the file."""
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            text = (file.metadata() or {}).get("record", "")
            return {key: file.get_tensor(key) for key in file.keys() if text}, text  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError):
        return {}, ""


def _parsed(tensors: Mapping[str, np.ndarray], text: str, path: Path) -> tuple[Network | ExactModel, Record]:
    record = parse_record(text, path, newest=IMPORT_VERSION)
    if "sha256" in record and record.pop("sha256") != _checksum(tensors, record):
        raise damaged(path)
    try:
        if record["format_version"] > 1:
            model = replace(parse_import(tensors, record), **record["network"])
            unrecorded = record["format_version"] == 2 and not model.regression
            return replace(model, head=UNRECORDED) if unrecorded else model, record
        layers = tuple(_layer(tensors, index, layer, path) for index, layer in enumerate(record["layers"]))
        return KINDS[record["kind"]](layers, **record.get("network", {})), record
    except UampError:
        raise
    except (LookupError, TypeError, ValueError, Untraceable):
        raise damaged(path) from None


def _layer(tensors: Mapping[str, Any], index: int, described: Record, path: Path) -> Layer:
    settings = {key: value for key, value in described.items() if key not in ("activation", "hops")}
    return Layer(
        finite_array(tensors[f"layers.{index}.weight"], f"the weights in {path}"),
        finite_array(tensors[f"layers.{index}.bias"], f"the biases in {path}"),
        described["activation"] and activation_of(described["activation"], **settings),
        described["hops"],
    )
