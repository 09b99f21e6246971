"""The errors and notices that users see."""

import logging


class UampError(ValueError):
    """A `ValueError` for a fault that the user can mend. Its message stands alone, without a traceback.

    It writes an option as `name=` or `name=value` in backticks, which the command line turns into a flag.
    """


class TooLarge(UampError):
    """The work needs more memory than the budget allows, or than the machine or the device has."""


def notice(text: str) -> None:
    """Say how something doubtful was taken. Unless logging is configured, Python prints it to stderr."""
    logging.getLogger("uamp").warning(text)
