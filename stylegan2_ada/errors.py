"""Errors that a user's files can cause."""


class CheckpointError(ValueError):
    """A checkpoint cannot be used. The message names the cause and the fix."""
