"""A calibration as an .npz file."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from uamp._util.checks import check_file
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.io.artifacts import damaged, load_arrays, load_record, make_record, save_arrays
from uamp.models.model import Model, check_model, ready_model
from uamp.models.receptive.fingerprint import Fingerprint
from uamp.reliability.calibration import STORED_KINDS, Calibration, Scale

SETTINGS = "coverage", "count", "noise_in_words", "seed"
PROBED_ROWS = 256


def save_calibration(known: Calibration, path: Path) -> None:
    graph, noises = known.graph, known.scale.noise if known.scale else {}
    record = make_record(
        {name: getattr(known, name) for name in SETTINGS},
        kind="calibration",
        guarantee=known.guarantee,
        task=_task(known.model),
        noises={name: type(noise).__name__ for name, noise in noises.items()},
    )
    arrays = {
        "quantile": known.quantile,
        "nodes": known.nodes,
        "own_error": known.scale and known.scale.own_error,
        "edges": graph.edges,
        "weights": graph.weights,
        "num_nodes": graph.num_nodes,
        "names": None if graph.names is None else np.array([str(name) for name in graph.names]),
        "typical": known.typical[0],
        "num_sources": len(known.typical),
        **vars(_fingerprint(known.model, graph, known.typical)),
        **{
            f"noise_{k}_{key}": x for k, noise in enumerate(noises.values()) for key, x in vars(noise).items()
        },
    }
    save_arrays(path, record, arrays, compress=True)


def load_calibration(path: str | Path, model: Model) -> Calibration:
    """What `Calibration.save` wrote. It refuses another model than the one that was calibrated."""
    check_model(model)
    check_file(path := Path(path), "calibration")
    record, arrays = load_record(path), load_arrays(path)
    if record.get("kind") != "calibration":
        raise UampError(f"{path} is not a calibration: `uamp.calibrate(...).save(path)` writes one")
    try:
        graph = Graph.from_edges(arrays["edges"], int(arrays["num_nodes"]), arrays["weights"])
        graph = replace(graph, names=arrays["names"].astype(object) if "names" in arrays else None)
        noises = {
            name: STORED_KINDS[kind](**_with_prefix(arrays, f"noise_{k}_"))
            for k, (name, kind) in enumerate(record["noises"].items())
        }
        stored, task = Fingerprint(arrays["outputs"], arrays["precision"]), record["task"]
        typical = np.broadcast_to(arrays["typical"], (arrays["num_sources"], len(arrays["typical"])))
        parts = record["settings"] | {"quantile": arrays["quantile"], "typical": typical}
    except (KeyError, TypeError, UampError):
        raise damaged(path) from None
    with suppress(UampError):  # Another model may refuse the graph or the features.
        if stored.matches(_fingerprint(model, graph, typical)) and task == _task(model):
            scale = Scale(noises, arrays["own_error"]) if "own_error" in arrays else None
            ready = ready_model(model, graph, typical)
            return Calibration(model=ready, graph=graph, nodes=arrays.get("nodes"), scale=scale, **parts)
    raise UampError(
        f"{path} was calibrated for another model, whose errors say nothing about this one's: calibrate again"
    )


def _with_prefix(arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _task(model: Model) -> dict[str, Any]:
    threshold = [float(each) for each in model.threshold]
    return {
        "regression": bool(model.regression),
        "multilabel": bool(model.multilabel),
        "threshold": threshold,
    }


def _fingerprint(model: Model, graph: Graph, typical: np.ndarray) -> Fingerprint:
    """Of made-up features, so that the file need not hold the user's."""
    size = (model := ready_model(model, graph, typical)).num_rows(graph)
    return Fingerprint.of(model, graph, typical, np.arange(0, size, 1 + size // PROBED_ROWS))
