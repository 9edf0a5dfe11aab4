class InputError(ValueError):
    """Something the user can mend. The command line prints its message without a traceback."""
