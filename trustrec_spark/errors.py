"""The one error that is the user's to fix."""


class InputError(Exception):
    """Bad input or settings. The message names the file, the cause and the cure."""
