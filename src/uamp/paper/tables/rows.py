"""The summary tables' rows, with the columns and spellings of the paper's, from stored artifacts."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uamp.errors import UampError
from uamp.io.artifacts import FORMAT_VERSION, Record, load_arrays, load_record
from uamp.io.models.files import read_model
from uamp.paper.metrics.published_radii import radius_summary, smoothing_errors
from uamp.paper.models.setup import SIGN_CHANGED
from uamp.paper.names import METHOD_NAMES
from uamp.paper.tables.brackets import Bracket

Row = dict[str, Any]


def accuracy_rows(models: Iterable[Path]) -> Iterator[Row]:
    for path in models:
        model, record = read_model(path)
        yield _row(
            record,
            epochs=record["settings"]["epochs"],
            **record["accuracies"],
            chance=1 / model.num_classes,
            seconds=record["seconds"],
        )


def moment_rows(moments: Iterable[Path], methods: Mapping[str, str]) -> Iterator[Row]:
    """Rows of moment errors. `methods` maps each row's method to the method whose file has its numbers."""
    for method, _, record in _each_method(moments, methods):
        yield _row(
            record,
            method=METHOD_NAMES[method],
            **record["errors"],
            seconds=record["seconds"],
            reference_seconds=record["reference_seconds"],
        )


def radius_rows(theorem1: Iterable[Path], cohen: Iterable[Path], methods: Mapping[str, str]) -> Iterator[Row]:
    """Theorem 1 beside the smoothing of the same model, over the correctly classified nodes."""
    cohen_files = {_model_key(load_record(path)): path for path in cohen}
    for method, path, record in _each_method(theorem1, methods):
        cohen_path = cohen_files[_model_key(record)]
        certified, smoothed, smoothing = load_arrays(path), load_arrays(cohen_path), load_record(cohen_path)
        correct = certified["label"] == certified["true_label"]
        smoothed_nodes = certified.get("model_label", certified["label"]) == certified["true_label"]
        voted_right = smoothed["label"] == certified["true_label"]
        constant = record["lipschitz"]
        variants = {
            "published": (
                certified["published_radius"],
                smoothed["radius"],
                record.get("published_lipschitz", constant),
            ),
            "corrected": (certified["radius"], smoothed["radius"] * voted_right, constant),
        }
        for variant, (theorem_radii, cohen_radii, lipschitz) in variants.items():
            if not _has_variant(record, variant):
                continue
            yield _row(
                record,
                method=METHOD_NAMES[method],
                variant=variant,
                **_suffixed(radius_summary(theorem_radii[correct]), "thm1"),
                **_suffixed(radius_summary(cohen_radii[smoothed_nodes]), "cohen"),
                seconds_thm1=record["seconds"],
                seconds_cohen=smoothing["seconds"],
                lipschitz=lipschitz,
                correct_nodes=int(correct.sum()),
                negative_variances=int(certified["negative_variance"][correct].sum()),
                delta=record["settings"]["delta"],
                sigma=smoothing["settings"]["sigma"],
                **_suffixed(record.get("standard_errors", {}).get(variant, {}), "thm1_se"),
                **_suffixed(smoothing_errors(cohen_radii[smoothed_nodes], smoothing["settings"]), "cohen_se"),
            )


def certificate_rows(brackets: Iterable[Bracket]) -> Iterator[Row]:
    """Radii are compared on the correctly classified nodes that the attack flips, so all are finite."""
    for bracket in brackets:
        attack = bracket.radii["attack"]
        flipped = bracket.correct & np.isfinite(attack)
        for method, radii in bracket.radii.items():
            compared = pd.Series(radii[flipped])
            yield _row(
                bracket.record,
                method=method,
                test_nodes=len(radii),
                correct_nodes=int(bracket.correct.sum()),
                flipped_nodes=int(flipped.sum()),
                certified=np.count_nonzero(radii[bracket.correct]) / max(bracket.correct.sum(), 1),
                infinite=int(np.isinf(radii).sum()),
                mean_radius=compared.mean(),
                median_over_attack=(compared / attack[flipped]).median(),
                above_attack=int((compared > attack[flipped]).sum()),
                sigma=bracket.sigmas.get(method, 0),
                accuracy=bracket.accuracies[method],
                accuracy_loss=bracket.correct.mean() - bracket.accuracies[method],
                seconds=bracket.seconds[method],
                delta=bracket.record["settings"]["delta"],
            )


def ceiling_rows(paths: Iterable[Path]) -> Iterator[Row]:
    """It raises if a proof exceeds the noiseless attack. A tight one may pass the estimated ceiling."""
    for path in paths:
        record, radii = load_record(path), load_arrays(path)
        if not len(radii["nodes"]):
            continue
        if (radii.get("quadratic", 0) > radii["attack"]).any():
            raise UampError(f"unsound certificate: {path} has a radius of `quadratic` above the attack's")
        low, high = radii["interval"].T
        methods = {name: radii[name] for name in ("linear", "quadratic", "ceiling") if name in radii}
        for method, radius in (methods | {"ceiling-low": low, "ceiling-high": high}).items():
            positive = radii["ceiling"] > 0
            yield _row(
                record,
                method=method,
                nodes=len(radius),
                median_over_attack=np.median(radius / radii["attack"]),
                median_over_ceiling=pd.Series(radius[positive] / radii["ceiling"][positive]).median(),
                above_interval=int((radius > high).sum()),
                seconds=record["seconds"].get(method),
            )


def bound_rows(bounds: Iterable[Path]) -> Iterator[Row]:
    for record in map(load_record, bounds):
        for variant in record["variants"]:
            if _has_variant(record, variant["variant"]):
                yield _row(record, **variant, **record["accuracies"])


def covering_rows(bounds: Iterable[Path]) -> Iterator[Row]:
    for path in bounds:
        record = load_record(path)
        for values in pd.DataFrame(load_arrays(path)).to_dict("records"):
            yield _row(record, **values)


def transductive_rows(bounds: Iterable[Path]) -> Iterator[Row]:
    for record in map(load_record, bounds):
        yield _row(record, **record["bounds"], seconds=record["seconds"])


def _has_variant(record: Record, variant: str) -> bool:
    """A changed sign serves only to explain the published numbers."""
    return variant == "published" or record["model"].get("protocol") != SIGN_CHANGED


def _model_key(record: Record) -> str:
    return str([record["model"], record["seed"]])


def _each_method(paths: Iterable[Path], methods: Mapping[str, str]) -> Iterator[tuple[str, Path, Record]]:
    for path in dict.fromkeys(paths):
        record = load_record(path)
        for method, calculation in methods.items():
            if calculation == record["settings"]["method"]:
                yield method, path, record


def _row(record: Record, **values: Any) -> Row:
    provenance = {"seed": record["seed"], "device": record["device"], "format_version": FORMAT_VERSION}
    return record["model"] | values | provenance


def _suffixed(values: Row, suffix: str) -> Row:
    return {f"{name}_{suffix}": value for name, value in values.items()}
