"""Models that estimate whether a person would see an image's class."""

__all__: list[str] = []
