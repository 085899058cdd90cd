"""Training the generator and the classifier."""

__all__: list[str] = []
