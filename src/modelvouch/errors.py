"""Errors that reach the user. Each message names the cause and the remedy."""


class ModelvouchError(Exception):
    """Base of every error that modelvouch raises on purpose."""


class InputError(ModelvouchError):
    """A flag, setting or file is wrong. The command line exits with 2."""


class RunError(ModelvouchError):
    """The input was fine but the work could not be done. The command line exits with 4."""
