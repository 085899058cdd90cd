"""`scan`: choose photos, work out how the classifier takes them, and search them."""

__all__: list[str] = []
