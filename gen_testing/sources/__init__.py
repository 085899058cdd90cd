"""Image sources, which render recipes to 8-bit images."""

__all__: list[str] = []
