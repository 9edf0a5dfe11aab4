from collections.abc import Sequence


class InputError(ValueError):
    """Something the user can mend. The command line prints its message without a traceback."""


def raise_all(heading: str, problems: Sequence[str]) -> None:
    """Name every problem at once, so that the user mends them in one round."""
    if problems:
        raise InputError("\n  ".join([heading, *problems]))
