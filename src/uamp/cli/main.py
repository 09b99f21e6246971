"""Run a command, and turn a user's mistake into one line."""

import logging
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from uamp._util.progress import SHOWN
from uamp._util.runtime import leave_unused_gpus_alone, using
from uamp.cli.parser import all_flags, given, parse
from uamp.errors import UampError


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"note: {_one_line(record.getMessage())}", file=sys.stderr, flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(sys.argv[1:] if arguments is None else arguments)

    sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    notices, shown = _Notices(), SHOWN.set(sys.stderr.isatty())
    logging.getLogger("uamp").addHandler(notices)
    try:
        with warnings.catch_warnings(), using(**given(options, ["memory_gb", "device"])):
            # An overflow ends in an error of its own, and a letter that a font lacks harms no result.
            warnings.simplefilter("ignore", RuntimeWarning)
            warnings.filterwarnings("ignore", "Glyph")
            # A program that calls this with arguments, and the workflow's jobs, may want a GPU later.
            if arguments is None and options.command != "reproduce":
                leave_unused_gpus_alone()
            import_module(f"uamp.cli.{options.command}").run(options)
    except (UampError, OSError) as error:
        sys.exit(f"error: {_one_line(str(error))}")
    except MemoryError:
        sys.exit(
            "error: the memory ran out: use a smaller model or graph, or --nodes where the command has it"
        )
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
    finally:
        logging.getLogger("uamp").removeHandler(notices)
        SHOWN.reset(shown)


def _one_line(message: str) -> str:
    """Rewrite the library's options as flags, and escape control characters."""
    flagged = re.sub(r"`(\w+)=([^`]*)`", _as_flag, message)
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in flagged)


def _as_flag(option: re.Match[str]) -> str:
    name, value = option[1].replace("_", "-"), option[2]
    flag = f"--no-{name}" if value == "False" else f"--{name}"
    if flag not in all_flags():
        return option[0]
    return flag if value in ("", "True", "False") else f"{flag} {value}"
