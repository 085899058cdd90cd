"""`init` and `doctor`: a first config for a user's data and model, and whether it works."""

__all__: list[str] = []
