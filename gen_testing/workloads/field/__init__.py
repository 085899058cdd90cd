"""Photos from where the model is used, which mostly have no labels."""

__all__: list[str] = []
