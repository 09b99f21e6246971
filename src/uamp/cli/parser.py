"""The commands, their flags and their help."""

import argparse
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

ACTIVATIONS = "relu, gelu, tanh, sigmoid, leaky_relu, elu, gelu_tanh, silu or softplus"
MOMENTS = "auto, ptpe, t1, t2-tr, 1d-t1, 1d-t2-tr, 1d-t2-gc, sampling or sampling-cv (default: auto)"
ON_FEATURES = ("noise_std", "noise_relative", "noise_flip")
NOISE_FLAGS = (*ON_FEATURES, "noise_edges", "missing")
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
    ],
    "attack": [
        f"{_FILES} {_MODEL} --out attack.csv",
        f"{_FILES} {_MODEL} \\\n      --norm inf --nodes 3 --perturbation change.npy --out one.csv",
    ],
    "smooth": [f"{_FILES} {_MODEL} \\\n      --sigma 0.25 --out smoothed.csv"],
    "train": [f"{_FILES} --labels labels.csv --out model.safetensors"],
    "wl": ["graphs.g6", "graphs.g6 --k 3 --out classes.csv"],
    "reproduce": ["demo --cores 2", "--cores 2 --config datasets=cora"],
}


class _Help(argparse.RawDescriptionHelpFormatter):
    def _split_lines(self, text: str, width: int) -> list[str]:
        return textwrap.wrap(text, width, break_on_hyphens=False)  # Names such as 1d-t2-tr stay whole.


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break with the next flag.
        super().__init__(formatter_class=_Help, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"uamp {version('uamp')}")
        parser.exit()


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """An option that was not given is None, or absent where the library has the default."""
    parser, commands = _parsers()
    if not arguments:
        parser.print_help()
        parser.exit(2)
    options, others = parser.parse_known_args(arguments)
    if others and options.command != "reproduce":
        commands[options.command].error(f"unrecognized arguments: {' '.join(others)}")
    if options.command == "train" and not options.labels and "label_column" not in options:
        commands["train"].error("give --labels, or --label-column for a column of the features")
    if options.command in ("propagate", "certify", "report"):
        _check_inputs(options, commands[options.command])
    stated = {flag: texts for flag, texts in given(options, ON_FEATURES).items() if texts}
    if len(stated) > 1 and not any("=" in texts[0] for texts in stated.values()):
        first, second, *_ = (f"--{flag.replace('_', '-')}" for flag in stated)
        commands[options.command].error(f"argument {second}: not allowed with argument {first}")
    options.for_snakemake = others
    return options


def _check_inputs(options: argparse.Namespace, command: _Parser) -> None:
    inputs = given(options, ["edges", "features", "labels", "model", "nodes", *NOISE_FLAGS])
    if getattr(options, "example", False):
        if any(inputs.values()):
            command.error("--example brings its own data, model and noise")
    elif not (options.features and options.model):
        command.error("give --features and --model, or --example for a report on generated data")
    elif not any(given(options, NOISE_FLAGS).values()):
        command.error("give --noise-std, --noise-relative, --noise-flip, --noise-edges or --missing")


def given(options: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names if name in options}


def root_parser() -> argparse.ArgumentParser:
    """For the manual's reference."""
    return _parsers()[0]


def all_flags() -> set[str]:
    return {flag for command in _parsers()[1].values() for flag in command._option_string_actions}


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    parser = _Parser(
        prog="uamp",
        description="What noise on the node features does to a graph neural network.",
        epilog=_examples([(name, lines[0]) for name, lines in EXAMPLES.items()]),
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    choices = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_flags in [
        ("report", "one page on which predictions the noise can change, and why", _report),
        ("propagate", "the mean and covariance of each node's logits", _propagate),
        ("certify", "how large a perturbation each node's label survives", _certify),
        ("attack", "search for the smallest perturbation that changes each label", _attack),
        ("smooth", "certify any model's majority vote, by randomized smoothing", _smooth),
        ("train", "train a GCN on your graph", _train),
        ("wl", "which graphs the Weisfeiler-Leman test tells apart", _wl),
        ("reproduce", "run the paper's workflow in the current folder", _reproduce),
    ]:
        examples = _examples([(name, line) for line in EXAMPLES[name]])
        description = f"{summary[0].upper()}{summary[1:]}."
        add_flags(choices.add_parser(name, help=summary, description=description, epilog=examples))
    return parser, choices.choices


def _examples(calls: list[tuple[str, str]]) -> str:
    return "examples:\n" + "\n".join(f"  uamp {name} {line}" for name, line in calls)


def _out(parser: _Parser, add: Any, content: str, default: str) -> None:
    add_file(add, "--out", f"{content} (default: {default}, unless that exists)")
    parser.set_defaults(default_out=default)


def _report(parser: _Parser) -> None:
    parser.usage = f"uamp report ({_INPUTS} --noise-std STD | --example) [options]"
    parser.add_argument("--example", action="store_true", help="report on a small generated graph and model")
    add_problem(parser, required=False)
    add_noise(parser)
    add = parser.add_argument_group("report").add_argument
    add_delta(add)
    add_attacker(add, norm=None)
    add(
        "--seconds",
        type=float,
        default=argparse.SUPPRESS,
        help="for radii and explanations, or inf for no limit (default: 60)",
    )
    _out(parser, add, "the page", "report.html")


def _propagate(parser: _Parser) -> None:
    parser.usage = f"uamp propagate {_INPUTS} --noise-std STD [options]"
    add_problem(parser)
    add_noise(parser)
    add_moments(parser, "--method")
    add = parser.add_argument_group("output").add_argument
    _out(parser, add, "means and covariances", "moments.npz")
    add_file(add, "--table", "a CSV table of labels, margins and flip probabilities, or of intervals")
    add_file(add, "--plot", "the logits with error bars, as .png, .pdf or .svg")


def _certify(parser: _Parser) -> None:
    parser.usage = f"uamp certify {_INPUTS} --noise-std STD [options]"
    add_problem(parser)
    add_noise(parser)
    add_moments(parser, "--moments")
    add = parser.add_argument_group("certificate").add_argument
    add(
        "--method",
        default="linear",
        help="linear (the default) or quadratic, both proofs; node-lipschitz, theorem1 or bit-smoothing",
    )
    add_delta(add)
    add_attacker(add)
    add("--max-units", type=int, metavar="N", help="quadratic's budget of unstable units (default: 400)")
    add = parser.add_argument_group("output").add_argument
    _out(parser, add, "the table of labels and radii", "radii.csv")
    add_file(add, "--plot", "the share of nodes above each radius, as .png, .pdf or .svg")


def _attack(parser: _Parser) -> None:
    parser.usage = f"uamp attack {_INPUTS} [options]"
    ceiling = "With noise, the radius is the ceiling that no proof under it can exceed."
    parser.description = f"{parser.description}\n\n{ceiling}"
    add_problem(parser)
    add_noise(parser)
    add = parser.add_argument_group("attack").add_argument
    add_attacker(add)
    add_delta(add, "with noise: the quantile of the radius over its draws")
    add("--draws", type=int, default=argparse.SUPPRESS, metavar="N", help="of the noise (default: 200)")
    add("--seed", type=int, default=argparse.SUPPRESS, metavar="N", help="(default: 0)")
    add = parser.add_argument_group("output").add_argument
    _out(parser, add, "the table of labels and radii", "attack.csv")
    add_file(
        add,
        "--perturbation",
        "for one node and no noise: what to add to the features, as .npy, or .npz by input",
    )


def _smooth(parser: _Parser) -> None:
    parser.usage = f"uamp smooth {_INPUTS} --sigma STD [options]"
    add_problem(parser)
    group = parser.add_argument_group(
        "the noise to vote under: one of --sigma, --noise-flip and --noise-edges"
    )
    add = group.add_argument
    add("--sigma", "--noise-std", type=float, metavar="STD", help="Gaussian, for a radius in the L2 norm")
    _bit_noise(add)
    _edge_noise(add)
    parser.set_defaults(noise_std=None, noise_relative=None, noise_kind=None, missing=False)
    add = parser.add_argument_group("smoothing").add_argument
    add_delta(add, "the chance that the draws mislead, for one node")
    add("--draws", type=int, default=argparse.SUPPRESS, metavar="N", help="(default: 9900)")
    add("--seed", type=int, default=argparse.SUPPRESS, metavar="N", help="(default: 0)")
    add = parser.add_argument_group("output").add_argument
    _out(parser, add, "the table of votes and radii", "smoothed.csv")
    add_file(add, "--plot", "the share of nodes above each radius, as .png, .pdf or .svg")


def _train(parser: _Parser) -> None:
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


def _regularisation(parser: _Parser) -> None:
    add = parser.add_argument_group("regularisation", argument_default=argparse.SUPPRESS).add_argument
    share: dict[str, Any] = {"type": float, "metavar": "SHARE"}
    add("--weight-decay", type=float, metavar="RATE", help="an L2 penalty on the weights (default: 0)")
    add("--dropout", help="of each convolution's input (default: 0)", **share)
    add("--radius", type=float, help="also train on a bound of the margins under an attack of this L2 norm")
    add("--bound-share", help="that bound's part of the loss (default: 0.25)", **share)
    add("--patience", type=int, metavar="N", help="stop after so many epochs without a lower validation loss")
    add("--validation-share", help="of the training labels, for --patience (default: 0.2)", **share)
    noise = parser.add_argument_group("noise to train under, as for certify")
    _feature_noise(noise.add_argument)
    parser.set_defaults(noise_edges=None, missing=False)


def _wl(parser: _Parser) -> None:
    add = parser.add_argument
    add("files", type=Path, nargs="+", metavar="FILE", help="in graph6, with a graph on each line")
    add(
        "-k", "--k", type=int, default=1, help="2 is as strong as 1, and each further k stronger (default: 1)"
    )
    add("--rounds", type=int, metavar="N", help="stop 1-WL after so many (default: when it is stable)")
    add_file(add, "--out", "a CSV table with each graph's class")


def _reproduce(parser: _Parser) -> None:
    parser.usage = "uamp reproduce [TARGET ...] [--cores N] [Snakemake's options]"
    parser.description = (
        f"{parser.description}\n\nTARGET is demo (minutes, no network), all (the default, 20 minutes),\n"
        "extensions, theory, or a file under results/. A config.yaml in the folder\n"
        "changes the settings it names."
    )
    parser.add_argument("-c", "--cores", default="all", metavar="N", help="(default: all)")


def add_problem(parser: _Parser, *, required: bool = True) -> None:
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


def add_noise(parser: _Parser) -> None:
    add = parser.add_argument_group(
        "noise, as a number, or a file with one for each entry, feature or row",
        "With several inputs, repeat a flag for each noisy one, as in --noise-std lines=0.1.",
    ).add_argument
    _feature_noise(add)
    _edge_noise(add)
    add("--missing", action="store_true", help="impute missing features, with noise for not knowing them")


def _feature_noise(add: Any) -> None:
    add("--noise-std", action="append", metavar="STD", help="the standard deviation")
    add("--noise-relative", action="append", metavar="SHARE", help="that over the entry's magnitude")
    kinds = ["gaussian", "uniform", "laplace"]
    add("--noise-kind", type=str.lower, choices=kinds, help="of that standard deviation (default: gaussian)")
    _bit_noise(add)


def _bit_noise(add: Any) -> None:
    meaning = "the probability that a bit flips, or that a 0 and a 1 do"
    add("--noise-flip", action="append", metavar="P[,DELETE]", help=meaning)


def _edge_noise(add: Any) -> None:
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


def add_delta(add: Any, meaning: str = "the chance that noise voids a node's claim") -> None:
    add("--delta", type=float, default=0.05, help=f"{meaning} (default: 0.05)")


def add_moments(parser: _Parser, moments_flag: str) -> None:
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


def add_runtime(parser: _Parser) -> None:
    add = parser.add_argument_group("computation", argument_default=argparse.SUPPRESS).add_argument
    add("--memory-gb", type=float, metavar="GB", help="the most working memory; larger work is divided")
    add("--device", type=str.lower, help="cpu (default), or gpu for training, sampling and dense covariances")


def add_data(parser: _Parser, *, needs_edges: bool, required: bool = True) -> tuple[Any, Any]:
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


def _layout(parser: _Parser) -> Any:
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
        help="features,noise: take columns with other names in order",
        **several,
    )
    add("--sheet", metavar="[ROLE:]NAME", help="of a workbook, as in edges:Links,features:Sites", **several)
    add("--first-node", type=int, metavar="N", help="0 or 1: the number of the features' first row")
    add("--decimal", metavar="MARK", help=". or , where a number such as 1.200 has two readings")
    return add


def _model(parser: _Parser, required: bool) -> None:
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
