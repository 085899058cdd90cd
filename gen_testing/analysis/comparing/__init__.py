"""`compare`: several classifiers on the same images."""

__all__: list[str] = []
