"""The commands, their flags and their help."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

ACTIVATIONS = "relu, gelu, tanh, sigmoid, leaky_relu, elu, gelu_tanh, silu or softplus"
MOMENTS = "auto (default), ptpe, t1, t2-tr, 1d-t1, 1d-t2-tr, 1d-t2-gc, sampling or sampling-cv"
NOISE_FLAGS = ("noise_std", "noise_relative", "noise_flip", "noise_edges", "missing")
_FILES = "--edges edges.csv --features features.csv"
_MODEL = "--model gcn.safetensors --activation relu"

EXAMPLES = {
    "propagate": [
        f"{_FILES} {_MODEL} \\\n      --noise-std 0.1 --out moments.npz --table nodes.csv --plot logits.png",
        f"{_FILES} {_MODEL} \\\n      --noise-relative 0.05 --method sampling --nodes 3,5,8",
    ],
    "certify": [
        f"{_FILES} {_MODEL} \\\n      --noise-std 0.1 --out radii.csv",
        f"{_FILES} {_MODEL} \\\n      --noise-std 0 --norm inf --labels labels.csv --check-logits logits.csv"
        " --plot radii.png",
    ],
    "train": [f"{_FILES} --labels labels.csv --out model.safetensors"],
    "wl": ["graphs.g6", "graphs.g6 --k 3 --out classes.csv"],
    "reproduce": ["demo --cores 2", "--cores 2 --config datasets=cora"],
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break with the next flag.
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **settings)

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
    if (
        options.command != "train"
        and "noise_std" in options
        and not any(given(options, NOISE_FLAGS).values())
    ):
        commands[options.command].error(
            "give --noise-std, --noise-relative, --noise-flip, --noise-edges or --missing"
        )
    options.for_snakemake = others
    return options


def given(options: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names if name in options}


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
        ("propagate", "the mean and covariance of each node's logits", _propagate),
        ("certify", "how large a perturbation each node's label survives", _certify),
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


def _propagate(parser: _Parser) -> None:
    _problem(parser, "--method")
    add = parser.add_argument_group("output").add_argument
    _file(add, "--out", "means and covariances (default: %(default)s)", default="moments.npz")
    _file(add, "--table", "a CSV table of labels, margins and flip probabilities, or of intervals")
    _file(add, "--plot", "the logits with error bars, as .png, .pdf or .svg")


def _certify(parser: _Parser) -> None:
    _problem(parser, "--moments")
    add = parser.add_argument_group("certificate").add_argument
    add(
        "--method",
        default="linear",
        help="linear (the default) or quadratic, both proofs; node-lipschitz, theorem1 or bit-smoothing",
    )
    add(
        "--delta", type=float, default=0.05, help="the chance that noise voids a node's claim (default: 0.05)"
    )
    add(
        "--norm",
        type=str.lower,
        choices=["0", "1", "2", "inf"],
        default="2",
        help="of the perturbation; 0 counts entries (default: 2)",
    )
    add("--max-units", type=int, metavar="N", help="quadratic's budget of unstable units (default: 400)")
    add("--limits", type=_numbers, metavar="LOW,HIGH", help="the range of the features, as in --limits=-1,1")
    add = parser.add_argument_group("output").add_argument
    _file(add, "--out", "the table of labels and radii (default: %(default)s)", default="radii.csv")
    _file(add, "--plot", "the share of nodes above each radius, as .png, .pdf or .svg")


def _train(parser: _Parser) -> None:
    parser.usage = "uamp train --edges FILE --features FILE --labels FILE [options]"
    _data(parser, needs_edges=True)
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
    _file(add, "--out", "the model (default: %(default)s)", default="model.safetensors")
    _file(add, "--test-nodes", "a list of the held-out nodes, for --nodes")
    _runtime(parser)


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
    add = noise.add_mutually_exclusive_group().add_argument
    add("--noise-std", metavar="STD", help="the standard deviation")
    add("--noise-relative", metavar="SHARE", help="the standard deviation over the entry's magnitude")
    add("--noise-flip", type=_numbers, metavar="P[,DELETE]", help="the probability that a bit flips")
    kinds = ["gaussian", "uniform", "laplace"]
    noise.add_argument("--noise-kind", type=str.lower, choices=kinds, help="(default: gaussian)")
    parser.set_defaults(noise_edges=None, missing=False)


def _wl(parser: _Parser) -> None:
    add = parser.add_argument
    add("files", type=Path, nargs="+", metavar="FILE", help="in graph6, with a graph on each line")
    add(
        "-k", "--k", type=int, default=1, help="2 is as strong as 1, and each further k stronger (default: 1)"
    )
    add("--rounds", type=int, metavar="N", help="stop 1-WL after so many (default: when it is stable)")
    _file(add, "--out", "a CSV table with each graph's class")


def _reproduce(parser: _Parser) -> None:
    parser.usage = "uamp reproduce [TARGET ...] [--cores N] [Snakemake's options]"
    parser.description = (
        f"{parser.description}\n\nTARGET is demo (minutes, no network), all (the default, an hour),\n"
        "extensions, theory, or a file under results/. A config.yaml in the folder\n"
        "changes the settings it names."
    )
    parser.add_argument("-c", "--cores", default="all", metavar="N", help="(default: all)")


def _problem(parser: _Parser, moments_flag: str) -> None:
    parser.usage = f"{parser.prog} --edges FILE --features FILE --model FILE --noise-std STD [options]"
    add, add_layout = _data(parser, needs_edges=False)
    add_layout("--nodes-column", metavar="COLUMN", help="the one to read in the file of --nodes")
    add(
        "--nodes",
        nargs="+",
        action="extend",
        metavar="NODE",
        help="work on these only: names, numbers or a file of them",
    )
    _model(parser)
    noise = parser.add_argument_group(
        "noise, as a number, or a file with one for each entry, feature or node"
    )
    add = noise.add_mutually_exclusive_group().add_argument
    add("--noise-std", metavar="STD", help="the standard deviation")
    add("--noise-relative", metavar="SHARE", help="the standard deviation over the entry's magnitude")
    add(
        "--noise-flip",
        type=_numbers,
        metavar="P[,DELETE]",
        help="the probability that a bit flips, or that a 0 and a 1 do",
    )
    add = noise.add_argument
    add(
        "--noise-kind",
        type=str.lower,
        choices=["gaussian", "uniform", "laplace"],
        help="of that standard deviation (default: gaussian)",
    )
    add(
        "--noise-edges",
        type=_numbers,
        metavar="P[,ADD]",
        help="the probability that an edge is missing, and that one is added",
    )
    add("--directed", action="store_true", help="--noise-edges takes the two directions of an edge apart")
    add("--missing", action="store_true", help="impute missing features, with noise for not knowing them")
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
    _runtime(parser)


def _runtime(parser: _Parser) -> None:
    add = parser.add_argument_group("computation", argument_default=argparse.SUPPRESS).add_argument
    add("--memory-gb", type=float, metavar="GB", help="the most working memory; larger work is divided")
    add("--device", type=str.lower, help="cpu (default), or gpu for training, sampling and dense covariances")


def _data(parser: _Parser, *, needs_edges: bool) -> tuple[Any, Any]:
    add = parser.add_argument_group("data, from tables, arrays or graph files").add_argument
    _file(
        add,
        "--edges",
        "rows of source, target and perhaps weight" + "; a traced model has its own" * (not needs_edges),
        required=needs_edges,
    )
    _file(add, "--features", "a row for each node, perhaps with its name in a column 'node'", required=True)
    _file(add, "--labels", "the true classes")
    add("--undirected", action="store_true", help="take each listed edge in both directions")
    add("--classes", metavar="A,B", help="the names of the model's outputs, in their order")
    return add, _layout(parser)


def _layout(parser: _Parser) -> Any:
    title = "layout of tables; a COLUMN is a heading, or a position from 1, and -1 is the last"
    add = parser.add_argument_group(title, argument_default=argparse.SUPPRESS).add_argument
    several: dict[str, Any] = {"type": lambda text: text.split(","), "action": "extend"}
    add("--id-column", metavar="COLUMN", help="the features' column that names the nodes")
    add("--label-column", metavar="COLUMN", help="the classes, in --labels or else in --features")
    add("--drop-columns", metavar="A,B", help="columns that are not features", **several)
    add("--keep-columns", metavar="A,B", help="columns that are features, whatever their names", **several)
    add("--header", metavar="ROLES", help="files whose first row is a header: edges,nodes,...", **several)
    add("--no-header", metavar="ROLES", help="files whose first row is data", **several)
    add("--first-node", type=int, metavar="N", help="0 (default) or 1: the number of the features' first row")
    add("--decimal", metavar="MARK", help=". or , where a number such as 1.200 has two readings")
    return add


def _model(parser: _Parser) -> None:
    add = parser.add_argument_group("model").add_argument
    _file(add, "--model", "uamp's own file, or a PyTorch Geometric state dict", required=True)
    add("--regression", action="store_true", help="the outputs are values, and not the logits of classes")
    _file(add, "--check-logits", "stop unless the model reproduces these outputs of yours")
    group = parser.add_argument_group("what a state dict cannot say", argument_default=argparse.SUPPRESS)
    add = group.add_argument
    add("--activation", type=str.lower, help=f"{ACTIVATIONS}, or identity")
    add("--layer-order", metavar="A,B", help="all layers, in order; NAME:Linear also settles a kind")
    add("--no-activation-after", metavar="A,B", help="layers that no activation follows, besides the last")
    add("--ignore-keys", metavar="A,B", help="keys or modules that the forward pass does not use")
    add("--hops", type=int, metavar="K", help="SGConv's K")
    add("--no-normalize", dest="normalize", action="store_false", help="for normalize=False")
    add("--no-self-loops", dest="self_loops", action="store_false", help="for add_self_loops=False")
    add("--batch-norm", metavar="PLACE", help="before-activation (default) or after-activation")
    add("--batch-norm-eps", type=float, metavar="EPS", help="(default: 1e-5)")


def _numbers(text: str) -> list[float]:
    try:
        numbers = [float(word) for word in text.split(",")]
        if len(numbers) <= 2:
            return numbers
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected one number, or two with a comma between, not {text!r}")


def _file(add: Any, flag: str, help_text: str, **settings: Any) -> None:
    add(flag, type=Path, metavar="FILE", help=help_text, **settings)
