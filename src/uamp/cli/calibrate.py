"""`uamp calibrate`."""

import glob
import logging
import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from uamp._util.progress import progress
from uamp.cli import summary
from uamp.cli.inputs import read_given_data
from uamp.cli.outputs import check_outputs
from uamp.cli.parser import given
from uamp.cli.problem import Problem, output_rows
from uamp.errors import UampError
from uamp.io.user_files.reading import Inputs
from uamp.io.user_files.values import read_values
from uamp.models.model import Model
from uamp.reliability.calibration import calibrate

OF_A_SCENARIO = ("features", "edges", "labels", "truth")


def run(options: Namespace) -> None:
    scenarios = _scenarios(options)
    first, *others = scenarios.values()
    for each in scenarios.values():
        check_outputs(each, out=[".npz"])
    if others and options.noise_relative and options.noise_kind not in (None, "gaussian"):
        raise UampError("over scenarios, `noise_relative=` must be Gaussian: leave out `noise_kind=`")
    said: set[str] = set()
    found: list[tuple] = []
    with progress("reading", len(scenarios), "scenarios") as advance:
        for scenario, each in scenarios.items():
            with _new_notices_only(scenario, said):
                if not found:
                    model = (problem := Problem.read(each)).model
                data = read_given_data(each, model, shown=False) if found else problem.data
                truth = _truth(each, model, data)
            features = {name: own.features for name, own in data.inputs.items()}
            found.append((data.graph, features, truth))
            advance(1)
    graphs, inputs, truths = map(list, zip(*found, strict=True)) if others else found[0]
    settings = given(options, ["coverage", "already_noisy", "seed"])
    known = calibrate(model, graphs, inputs, truths, problem.stated_noise, nodes=problem.nodes, **settings)
    known.save(first.out)
    summary.show("calibration", known.guarantee)
    summary.show_written(first.out)


@contextmanager
def _new_notices_only(scenario: str, said: set[str]) -> Iterator[None]:
    """Most scenarios have the same, but for their names."""

    def is_new(record: logging.LogRecord) -> bool:
        count = len(said)
        said.add(re.sub(r"\d", "", record.getMessage().replace(scenario, "")))
        return len(said) > count

    logging.getLogger("uamp").addFilter(is_new)
    try:
        yield
    finally:
        logging.getLogger("uamp").removeFilter(is_new)


def _truth(options: Namespace, model: Model, data: Inputs) -> np.ndarray:
    if options.truth:
        return read_values(options.truth, output_rows(model, data.graph), model, data.layout)
    if data.labels.max() < 0:
        raise UampError("give the held-out classes as `labels=`, or the true values as `truth=`")
    return data.labels


def _scenarios(options: Namespace) -> dict[str, Namespace]:
    """The options once for each text that the * in the files' names stands for."""
    files = [*map(str, [options.edges, options.labels, options.truth])]
    files += [text.partition("=")[2] or text for text in options.features]
    names = {file: _starred(file) for file in files if "*" in file}
    if not names:
        return {"": options}
    everywhere = sorted(set().union(*names.values()))
    for file, own in names.items():
        if len(own) < 2:
            raise UampError(f"{file} must match the files of many scenarios, and matches {len(own)}")
        if absent := [name for name in everywhere if name not in own]:
            raise UampError(f"each scenario needs a file of its own, but {file} has none for {absent[0]}")
    return {
        name: Namespace(
            **vars(options) | {flag: _filled(getattr(options, flag), name) for flag in OF_A_SCENARIO}
        )
        for name in everywhere
    }


def _starred(pattern: str) -> set[str]:
    before, *after = str(Path(pattern)).split("*")
    if len(after) > 1:
        raise UampError(f"{pattern} may have only one *, for the scenario")
    found = glob.glob(f"{glob.escape(before)}*{glob.escape(after[0])}")  # noqa: PTH207  It may be absolute.
    return {file.removeprefix(before).removesuffix(after[0]) for file in found}


def _filled(given: Any, scenario: str) -> Any:
    if isinstance(given, list):
        return [_filled(each, scenario) for each in given]
    return given and type(given)(str(given).replace("*", scenario))
