"""The referee on its own, for images from anywhere."""

__all__: list[str] = []
