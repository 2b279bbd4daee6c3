"""The errors that a user is meant to read."""


class InputError(ValueError):
    """Bad input. The message names the file, line or utterance, and the cure."""
