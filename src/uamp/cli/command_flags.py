"""Each command's own flags, and its examples."""

import argparse
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from uamp.cli.flags import (
    add_attacker,
    add_bit_noise,
    add_data,
    add_delta,
    add_edge_noise,
    add_feature_noise,
    add_file,
    add_moments,
    add_noise,
    add_output_limits,
    add_problem,
    add_requirement,
    add_runtime,
    add_seed,
    add_within,
)

ACTIVATIONS = "relu, gelu, tanh, sigmoid, leaky_relu, elu, gelu_tanh, silu or softplus"
_FILES = "--edges edges.csv --features features.csv"
_MODEL = "--model sage.safetensors"
_INPUTS = "--edges FILE --features FILE --model FILE"

EXAMPLES = {
    "report": [
        "--example",
        f"{_FILES} {_MODEL} \\\n      --noise-std 0.1 --labels labels.csv --out report.html",
    ],
    "propagate": [
        f"{_FILES} {_MODEL} \\\n      --noise-std 0.1 --out moments.npz --table nodes.csv --plot logits.png",
        f"{_FILES} {_MODEL} \\\n      --noise-relative 0.05 --method sampling --nodes 3,5,8 --out m.npz",
    ],
    "certify": [
        f"{_FILES} {_MODEL} \\\n      --noise-std 0.1 --out radii.csv",
        f"{_FILES} {_MODEL} \\\n      --noise-std 0 --norm inf --labels labels.csv"
        " --plot radii.png --out linf.csv",
        f"{_FILES} {_MODEL} \\\n      --noise-std 0.01 --require 0.5 --at-radius 0.01 --out checked.csv",
    ],
    "attack": [
        f"{_FILES} {_MODEL} --out attack.csv",
        f"{_FILES} {_MODEL} \\\n      --norm inf --nodes 3 --perturbation change.npy --out one.csv",
    ],
    "smooth": [f"{_FILES} {_MODEL} \\\n      --sigma 0.25 --out smoothed.csv"],
    "edges": [f"{_FILES} {_MODEL} \\\n      --budget 2 --nodes 0,8 --out edge-radii.csv"],
    "range": [f"{_FILES} {_MODEL} \\\n      --within-relative 0.02 --out ranges.csv"],
    "risk": [f"{_FILES} {_MODEL} \\\n      --noise-std 0.1 --nodes 0,8 --out risks.csv"],
    "explain": [f"{_FILES} {_MODEL} \\\n      --noise-std 0.1 --out measurements.csv"],
    "calibrate": [
        f"{_FILES} {_MODEL} \\\n      --labels labels.csv --nodes held-out.csv --noise-std 0.1 --out sets.npz"
    ],
    "predict": [f"{_FILES} {_MODEL} \\\n      --calibration sets.npz --out predictions.csv"],
    "train": [f"{_FILES} --labels labels.csv --out model.safetensors"],
    "wl": ["graphs.g6", "graphs.g6 --k 3 --out classes.csv"],
    "reproduce": ["demo --cores 2", "--cores 2 --config datasets=cora"],
}


def _out(parser: ArgumentParser, add: Any, content: str, default: str) -> None:
    add_file(add, "--out", f"{content} (default: {default}, unless that exists)")
    parser.set_defaults(default_out=default)


def _report(parser: ArgumentParser) -> None:
    parser.usage = f"uamp report ({_INPUTS} --noise-std STD | --example) [options]"
    parser.add_argument("--example", action="store_true", help="report on a small generated graph and model")
    add_problem(parser, required=False)
    add_noise(parser)
    add_output_limits(parser)
    add_within(parser)
    add = parser.add_argument_group("report").add_argument
    add("--title", default=argparse.SUPPRESS, metavar="TEXT", help="of the page")
    add(
        "--deletions",
        type=int,
        default=argparse.SUPPRESS,
        metavar="N",
        help="the most deleted edges to consider, or 0 for none (default: 3; 0 with --example)",
    )
    add_file(add, "--calibration", "from uamp calibrate, to show sets or intervals that hold the truth")
    add_delta(add)
    add_attacker(add, norm=None)
    add(
        "--seconds",
        type=float,
        default=argparse.SUPPRESS,
        help="for radii and explanations, or inf for no limit (default: 60)",
    )
    _out(parser, add, "the page", "report.html")


def _propagate(parser: ArgumentParser) -> None:
    parser.usage = f"uamp propagate {_INPUTS} --noise-std STD [options]"
    add_problem(parser)
    add_noise(parser)
    add_moments(parser, "--method")
    add = parser.add_argument_group("output").add_argument
    _out(parser, add, "means and covariances", "moments.npz")
    add_file(add, "--table", "a CSV table of labels, margins and flip probabilities, or of intervals")
    add_file(add, "--plot", "the logits with error bars, as .png, .pdf or .svg")


def _certify(parser: ArgumentParser) -> None:
    parser.usage = f"uamp certify {_INPUTS} --noise-std STD [options]"
    add_problem(parser)
    add_noise(parser)
    add_output_limits(parser)
    add_moments(parser, "--moments")
    add = parser.add_argument_group("certificate").add_argument
    add(
        "--method",
        type=str.lower,
        help="linear or quadratic, both proofs; sampled; node-lipschitz, theorem1 or bit-smoothing "
        "(default: linear, or sampled where that cannot take the model under this noise)",
    )
    add_delta(add)
    add_attacker(add)
    add("--max-units", type=int, metavar="N", help="quadratic's budget of unstable units (default: 400)")
    add(
        "--confidence",
        type=float,
        default=argparse.SUPPRESS,
        help="of sampled, which also takes --draws and --seed (default: 0.999, from 500 draws)",
    )
    add = parser.add_argument_group("output").add_argument
    _out(parser, add, "the table of labels and radii", "radii.csv")
    add_file(add, "--plot", "the share of nodes above each radius, as .png, .pdf or .svg")
    add_requirement(parser)


def _attack(parser: ArgumentParser) -> None:
    parser.usage = f"uamp attack {_INPUTS} [options]"
    ceiling = "With noise, the radius is the ceiling that no proof under it can exceed."
    parser.description = f"{parser.description}\n\n{ceiling}"
    add_problem(parser)
    add_noise(parser)
    add_output_limits(parser)
    add = parser.add_argument_group("attack").add_argument
    add_attacker(add)
    add_delta(add, "with noise: the quantile of the radius over its draws")
    add("--draws", type=int, default=argparse.SUPPRESS, metavar="N", help="of the noise (default: 200)")
    add_seed(add)
    add = parser.add_argument_group("output").add_argument
    _out(parser, add, "the table of labels and radii", "attack.csv")
    add_file(
        add,
        "--perturbation",
        "for one node and no noise: what to add to the features, as .npy, or .npz by input",
    )


def _smooth(parser: ArgumentParser) -> None:
    parser.usage = f"uamp smooth {_INPUTS} --sigma STD [options]"
    add_problem(parser)
    group = parser.add_argument_group(
        "the noise to vote under: one of --sigma, --noise-flip and --noise-edges"
    )
    add = group.add_argument
    add("--sigma", "--noise-std", type=float, metavar="STD", help="Gaussian, for a radius in the L2 norm")
    add_bit_noise(add)
    add_edge_noise(add)
    parser.set_defaults(noise_std=None, noise_relative=None, noise_kind=None, missing=False)
    add = parser.add_argument_group("smoothing").add_argument
    add_delta(add, "the chance that the draws mislead, for one node")
    add("--draws", type=int, default=argparse.SUPPRESS, metavar="N", help="(default: 9900)")
    add_seed(add)
    add = parser.add_argument_group("output").add_argument
    _out(parser, add, "the table of votes and radii", "smoothed.csv")
    add_file(add, "--plot", "the share of nodes above each radius, as .png, .pdf or .svg")
    add_requirement(parser)


def _edges(parser: ArgumentParser) -> None:
    parser.usage = f"uamp edges {_INPUTS} [options]"
    add_problem(parser)
    add_noise(parser, on_edges=False)
    add_output_limits(parser)
    add = parser.add_argument_group("changes").add_argument
    library: dict[str, Any] = {"default": argparse.SUPPRESS, "metavar": "N"}
    add("--budget", type=int, help="the most changes to consider (default: 5)", **library)
    add_file(add, "--candidates", "pairs of nodes that may get an edge, listed as in --edges (default: none)")
    add_file(add, "--protected", "pairs whose edges must stay")
    add("--per-node", type=int, help="the most changes at one node", **library)
    add(
        "--directed",
        action="store_true",
        default=None,
        help="each direction changes on its own, even if all edges go both ways",
    )
    add("--work", type=float, help="the limit of one node's search, in numbers computed", **library)
    add_delta(add)
    _out(parser, parser.add_argument_group("output").add_argument, "the table of radii", "edge-radii.csv")


def _range(parser: ArgumentParser) -> None:
    parser.usage = f"uamp range {_INPUTS} --within WIDTH [options]"
    add_problem(parser)
    add_within(parser)
    add_noise(parser, on_edges=False)
    add = parser.add_argument_group("ranges").add_argument
    add_delta(add)
    _out(parser, add, "the table of each output's ends", "ranges.csv")


def _risk(parser: ArgumentParser) -> None:
    parser.usage = f"uamp risk {_INPUTS} --noise-std STD [--below LIMIT] [options]"
    add_problem(parser)
    add_noise(parser)
    add_output_limits(parser)
    add = parser.add_argument_group("risk").add_argument
    add("--confidence", type=float, default=argparse.SUPPRESS, help="of the intervals (default: 0.95)")
    add("--runs", type=int, default=argparse.SUPPRESS, metavar="N", help="for each node (default: 10000)")
    add_seed(add)
    _out(parser, add, "the table of probabilities", "risks.csv")


def _explain(parser: ArgumentParser) -> None:
    parser.usage = f"uamp explain {_INPUTS} --noise-std STD [options]"
    add_problem(parser)
    add_noise(parser, on_edges=False)
    add = parser.add_argument_group("explanation").add_argument
    add(
        "--output",
        metavar="NAME",
        help="the class to compare with, or a regression's output (default: the runner-up, or the first)",
    )
    _out(parser, add, "the table of measurements, the best first", "measurements.csv")


def _calibrate(parser: ArgumentParser) -> None:
    parser.usage = f"uamp calibrate {_INPUTS} (--labels FILE | --truth FILE) [options]"
    parser.description = (
        f"{parser.description}\n\nA * in the names of the files stands for a scenario, as in\n"
        "--features 'hours/*/buses.csv' --truth 'hours/*/volts.csv'. All scenarios\n"
        "share a file without one."
    )
    add_problem(parser)
    add_noise(parser, missing=False)
    add = parser.add_argument_group("calibration").add_argument
    add_file(add, "--truth", "a regression's true values, or a multi-label model's 0s and 1s")
    add("--coverage", type=float, default=argparse.SUPPRESS, metavar="SHARE", help="(default: 0.9)")
    add("--already-noisy", action="store_true", help="the features were measured with this noise")
    add_seed(add)
    _out(parser, add, "the calibration, for uamp predict", "calibration.npz")


def _predict(parser: ArgumentParser) -> None:
    parser.usage = f"uamp predict {_INPUTS} --calibration FILE [options]"
    add_problem(parser)
    parser.set_defaults(**dict.fromkeys(["noise_std", "noise_relative", "noise_kind", "noise_flip"]))
    parser.set_defaults(noise_edges=None, missing=False)
    add = parser.add_argument_group("prediction").add_argument
    add_file(add, "--calibration", "from uamp calibrate", required=True)
    _out(parser, add, "the table of sets or intervals", "predictions.csv")


def _train(parser: ArgumentParser) -> None:
    parser.usage = "uamp train --edges FILE --features FILE --labels FILE [options]"
    add_data(parser, needs_edges=True)
    add = parser.add_argument_group("training").add_argument
    library: dict[str, Any] = {"default": argparse.SUPPRESS, "metavar": "N"}
    add("--hidden", type=int, help="the width between the convolutions (default: 16)", **library)
    add("--convolutions", type=int, help="(default: 2)", **library)
    add("--activation", type=str.lower, default=argparse.SUPPRESS, help=f"{ACTIVATIONS} (default: relu)")
    add("--epochs", type=int, help="(default: 200)", **library)
    add("--learning-rate", type=float, default=argparse.SUPPRESS, metavar="RATE", help="(default: 0.01)")
    add("--test-share", type=float, default=0.2, metavar="SHARE", help="of labels to hold out (default: 0.2)")
    add("--seed", type=int, default=0, metavar="N", help="of all that is random (default: 0)")
    _regularisation(parser)
    add = parser.add_argument_group("output").add_argument
    _out(parser, add, "the model", "model.safetensors")
    add_file(add, "--test-nodes", "a list of the held-out nodes, for --nodes")
    add_runtime(parser)


def _regularisation(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("regularisation", argument_default=argparse.SUPPRESS).add_argument
    share: dict[str, Any] = {"type": float, "metavar": "SHARE"}
    add("--weight-decay", type=float, metavar="RATE", help="an L2 penalty on the weights (default: 0)")
    add("--dropout", help="of each convolution's input (default: 0)", **share)
    add("--radius", type=float, help="also train on a bound of the margins under an attack of this L2 norm")
    add("--bound-share", help="that bound's part of the loss (default: 0.25)", **share)
    add("--patience", type=int, metavar="N", help="stop after so many epochs without a lower validation loss")
    add("--validation-share", help="of the training labels, for --patience (default: 0.2)", **share)
    noise = parser.add_argument_group("noise to train under, as for certify")
    add_feature_noise(noise.add_argument)
    parser.set_defaults(noise_edges=None, missing=False)


def _wl(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", type=Path, nargs="+", metavar="FILE", help="in graph6, with a graph on each line")
    add(
        "-k", "--k", type=int, default=1, help="2 is as strong as 1, and each further k stronger (default: 1)"
    )
    add("--rounds", type=int, metavar="N", help="stop 1-WL after so many (default: when it is stable)")
    add_file(add, "--out", "a CSV table with each graph's class")


def _reproduce(parser: ArgumentParser) -> None:
    parser.usage = "uamp reproduce [TARGET ...] [--cores N] [Snakemake's options]"
    parser.description = (
        f"{parser.description}\n\nTARGET is demo (minutes, no network), all (the default, half an hour),\n"
        "extensions, theory, or a file under results/. A config.yaml in the folder\n"
        "changes the settings it names."
    )
    parser.add_argument("-c", "--cores", default="all", metavar="N", help="(default: all)")


COMMANDS = [
    ("report", "one page on which predictions the noise can change, and why", _report),
    ("propagate", "the mean and covariance of each node's logits", _propagate),
    ("certify", "how large a perturbation each node's label survives", _certify),
    ("attack", "search for the smallest perturbation that changes each label", _attack),
    ("smooth", "certify any model's majority vote, by randomized smoothing", _smooth),
    ("edges", "how many changed edges each label survives, and which break it", _edges),
    ("range", "how low and how high each output can go", _range),
    ("risk", "the probability that a limit is passed, or a label changes", _risk),
    ("explain", "which measurement to improve", _explain),
    ("calibrate", "learn sets or intervals that hold the truth, from held-out data", _calibrate),
    ("predict", "give those sets or intervals for new features", _predict),
    ("train", "train a GCN on your graph", _train),
    ("wl", "which graphs the Weisfeiler-Leman test tells apart", _wl),
    ("reproduce", "run the paper's workflow in the current folder", _reproduce),
]
