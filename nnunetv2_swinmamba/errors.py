"""The errors that users can mend. Commands print them as a message, without a traceback."""

from collections.abc import Sequence

_MOST_NAMES_SHOWN = 5


class InputError(ValueError):
    """A file, array or option cannot be used. The message names it, and says what to do."""


class NotAMaskError(InputError):
    """A file that should hold vessel and background holds several classes, or a photograph."""


class WrongKindError(InputError):
    """A picture is not of the kind that the model was trained on."""


class BackendError(RuntimeError):
    """A back end cannot run. The message says why, and what to do."""


def raise_all(heading: str, problems: Sequence[str]) -> None:
    """Name every problem at once, so that the user mends them in one round."""
    if problems:
        raise InputError("\n  ".join([heading, *problems]))


def some_of(names: Sequence[str]) -> str:
    """The first few names, for a message of one line."""
    more = len(names) - _MOST_NAMES_SHOWN
    return ", ".join(names[:_MOST_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
