"""Config files: their sections, how they are read, and how flags override them."""

__all__: list[str] = []
