"""The flags that several commands share."""

import argparse
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

MOMENTS = "auto, ptpe, t1, t2-tr, 1d-t1, 1d-t2-tr, 1d-t2-gc, sampling or sampling-cv (default: auto)"


def add_problem(parser: ArgumentParser, *, required: bool = True) -> None:
    """The data, the model and the nodes to work on."""
    add, add_layout = add_data(parser, needs_edges=False, required=required)
    add_layout("--nodes-column", metavar="COLUMN", help="the one to read in the file of --nodes")
    add(
        "--nodes",
        nargs="+",
        action="extend",
        metavar="NODE",
        help="work on these only: names, numbers or a file of them",
    )
    _model(parser, required)
    add_runtime(parser)


def add_noise(parser: ArgumentParser, *, on_edges: bool = True, missing: bool = True) -> None:
    add = parser.add_argument_group(
        "noise, as a number, or a file with one for each entry, feature or row",
        "With several inputs, repeat a flag for each noisy one, as in --noise-std lines=0.1.",
    ).add_argument
    add_feature_noise(add)
    parser.set_defaults(noise_edges=None, missing=False)
    if on_edges:
        add_edge_noise(add)
    if missing:
        add("--missing", action="store_true", help="impute missing features, with noise for not knowing them")


def add_feature_noise(add: Any) -> None:
    add("--noise-std", action="append", metavar="STD", help="the standard deviation")
    add("--noise-relative", action="append", metavar="SHARE", help="that over the entry's magnitude")
    kinds = ["gaussian", "uniform", "laplace"]
    add("--noise-kind", type=str.lower, choices=kinds, help="of that standard deviation (default: gaussian)")
    add_bit_noise(add)


def add_bit_noise(add: Any) -> None:
    meaning = "the probability that a bit flips, or that a 0 and a 1 do"
    add("--noise-flip", action="append", metavar="P[,DELETE]", help=meaning)


def add_edge_noise(add: Any) -> None:
    meaning = "the probability that an edge is missing, or a file with one for each, and that one is added"
    add("--noise-edges", metavar="P[,ADD]", help=meaning)
    add("--directed", action="store_true", help="--noise-edges takes the two directions of an edge apart")


def add_attacker(add: Any, *, norm: str | None = "2") -> None:
    add(
        "--norm",
        type=str.lower,
        choices=["0", "1", "2", "inf"],
        default=norm,
        help=f"of the perturbation; 0 counts entries (default: {norm or '2, or 0 with --noise-flip'})",
    )
    add(
        "--limits",
        type=one_or_two_numbers,
        metavar="LOW,HIGH",
        help="the range of the features, as in --limits=-1,1",
    )


def add_output_limits(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "limits on a regression's outputs",
        "Each is a number, one for each output as in --below=0.95,-inf, or a file with a row for each node.",
    ).add_argument
    add("--below", metavar="LIMIT", help="an output fails below this")
    add("--above", metavar="LIMIT", help="an output fails above this")


def add_within(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "how far each entry can be off, as a number or a file like those of the noise",
        "With several inputs, repeat a flag for each that can, as in --within lines=0.1.",
    ).add_argument
    add("--within", action="append", metavar="WIDTH", help="the half width")
    add("--within-relative", action="append", metavar="SHARE", help="that over the entry's magnitude")


def add_seed(add: Any) -> None:
    add("--seed", type=int, default=argparse.SUPPRESS, metavar="N", help="(default: 0)")


def add_delta(add: Any, meaning: str = "the chance that noise voids a node's claim") -> None:
    add("--delta", type=float, default=0.05, help=f"{meaning} (default: 0.05)")


def add_requirement(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("for a pipeline").add_argument
    add(
        "--require",
        type=_number_up_to(1, "a share from 0 to 1, such as 0.8"),
        metavar="SHARE",
        help="exit with 3 if a smaller share of the nodes is certified at --at-radius, right or not",
    )
    add(
        "--at-radius",
        type=_number_up_to(sys.float_info.max, "a number, zero or larger"),
        metavar="R",
        help="also print the share at this radius (default: 0, which is under the noise alone)",
    )


def _number_up_to(most: float, wanted: str) -> Callable[[str], float]:
    def number(text: str) -> float:
        with suppress(ValueError):
            if 0 <= float(text) <= most:
                return float(text)
        raise argparse.ArgumentTypeError(f"give {wanted}, not {text!r}")

    return number


def add_moments(parser: ArgumentParser, moments_flag: str) -> None:
    add = parser.add_argument_group("moments").add_argument
    add(moments_flag, dest="moments", type=str.lower, metavar="METHOD", help=MOMENTS)
    add(
        "--tolerance",
        type=float,
        default=argparse.SUPPRESS,
        metavar="SHARE",
        help="for auto: the standard deviations' relative error (default: 0.02)",
    )
    add("--draws", type=int, default=argparse.SUPPRESS, metavar="N", help="for sampling (default: 10000)")
    add("--seed", type=int, default=argparse.SUPPRESS, metavar="N", help="for sampling and auto (default: 0)")


def add_runtime(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("computation", argument_default=argparse.SUPPRESS).add_argument
    add("--memory-gb", type=float, metavar="GB", help="the most working memory; larger work is divided")
    add("--device", type=str.lower, help="cpu (default), or gpu for training, sampling and dense covariances")


def add_data(parser: ArgumentParser, *, needs_edges: bool, required: bool = True) -> tuple[Any, Any]:
    add = parser.add_argument_group("data, from tables, arrays or graph files").add_argument
    add_file(
        add,
        "--edges",
        "rows of source, target and perhaps weight" + "; an imported model has its own" * (not needs_edges),
        required=needs_edges,
    )
    add(
        "--features",
        action="append",
        required=required,
        metavar="FILE",
        help="a row for each node, perhaps with its name in a column 'node'"
        + "; NAME=FILE for each of several inputs" * (not needs_edges),
    )
    add_file(add, "--labels", "the true classes")
    add("--undirected", action="store_true", help="take each listed edge in both directions")
    add("--classes", metavar="A,B", help="the names of the model's outputs, in their order")
    return add, _layout(parser)


def _layout(parser: ArgumentParser) -> Any:
    title = "layout of tables; a COLUMN is a heading, or a position from 1, and -1 is the last"
    add = parser.add_argument_group(title, argument_default=argparse.SUPPRESS).add_argument
    several: dict[str, Any] = {"type": lambda text: text.split(","), "action": "extend"}
    add("--id-column", metavar="COLUMN", help="the features' column that names the nodes")
    add("--label-column", metavar="COLUMN", help="the classes, in --labels or else in --features")
    add("--edge-columns", metavar="A,B[,C]", help="the source, the target and any weight", **several)
    add("--drop-columns", metavar="A,B", help="columns that are not features", **several)
    add("--keep-columns", metavar="A,B", help="columns that are features, whatever their names", **several)
    add("--header", metavar="ROLES", help="files whose first row is a header: edges,nodes,...", **several)
    add("--no-header", metavar="ROLES", help="files whose first row is data", **several)
    add(
        "--by-position",
        metavar="ROLES",
        help="features,noise,values: take columns with other names in order",
        **several,
    )
    add("--sheet", metavar="[ROLE:]NAME", help="of a workbook, as in edges:Links,features:Sites", **several)
    add("--first-node", type=int, metavar="N", help="0 or 1: the number of the features' first row")
    add("--decimal", metavar="MARK", help=". or , where a number such as 1.200 has two readings")
    return add


def _model(parser: ArgumentParser, required: bool) -> None:
    add = parser.add_argument_group("model").add_argument
    add_file(add, "--model", "from uamp.save_model or uamp train", required=required)
    add("--regression", action="store_true", help="the outputs are values, and not the logits of classes")


def one_or_two_numbers(text: str) -> list[float]:
    try:
        numbers = [float(word) for word in text.split(",")]
        if len(numbers) <= 2:
            return numbers
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected one number, or two with a comma between, not {text!r}")


def add_file(add: Any, flag: str, help_text: str, **settings: Any) -> None:
    add(flag, type=Path, metavar="FILE", help=help_text, **settings)
