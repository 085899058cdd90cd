"""`init`: a first config for a user's data and model."""

__all__: list[str] = []
