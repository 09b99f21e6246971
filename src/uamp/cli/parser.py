"""From the words of a command line to its options."""

import argparse
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from uamp.cli.command_flags import COMMANDS, EXAMPLES

ON_FEATURES = ("noise_std", "noise_relative", "noise_flip")
NOISE_FLAGS = (*ON_FEATURES, "noise_edges", "missing")
WITHIN = ("within", "within_relative")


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
    if options.command in ("propagate", "certify", "report", "risk", "explain"):
        _check_inputs(options, commands[options.command])
    if options.command == "range" and not any(given(options, [*WITHIN, *NOISE_FLAGS]).values()):
        commands["range"].error("give --within or --within-relative, or noise such as --noise-std")
    stated = {flag: texts for flag, texts in given(options, ON_FEATURES).items() if texts}
    if len(stated) > 1 and not any("=" in texts[0] for texts in stated.values()):
        first, second, *_ = (f"--{flag.replace('_', '-')}" for flag in stated)
        commands[options.command].error(f"argument {second}: not allowed with argument {first}")
    options.for_snakemake = others
    return options


def _check_inputs(options: argparse.Namespace, command: _Parser) -> None:
    inputs = given(options, ["edges", "features", "labels", "model", "nodes", *NOISE_FLAGS])
    inputs |= given(options, ["below", "above", "calibration", *WITHIN])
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
    for name, summary, add_flags in COMMANDS:
        examples = _examples([(name, line) for line in EXAMPLES[name]])
        description = f"{summary[0].upper()}{summary[1:]}."
        add_flags(choices.add_parser(name, help=summary, description=description, epilog=examples))
    return parser, choices.choices


def _examples(calls: list[tuple[str, str]]) -> str:
    return "examples:\n" + "\n".join(f"  uamp {name} {line}" for name, line in calls)
