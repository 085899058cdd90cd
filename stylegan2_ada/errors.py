"""Errors that a user's files can cause."""


class CheckpointError(ValueError):
    """A checkpoint cannot be used. The message names the cause and the fix.

    Example:
        >>> try:
        ...     stylegan2_ada.load_generator("missing.pkl")
        ... except stylegan2_ada.CheckpointError as error:
        ...     advice = str(error)
    """
