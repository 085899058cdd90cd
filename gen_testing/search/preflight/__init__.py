"""Check that the models work and belong together, before a search relies on them."""

__all__: list[str] = []
