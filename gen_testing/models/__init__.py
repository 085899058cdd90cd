"""The generator and the classifier, as a search sees them."""

__all__: list[str] = []
