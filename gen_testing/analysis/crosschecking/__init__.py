"""`crosscheck`: compare a classifier's outputs across runtimes (LEMON)."""

__all__: list[str] = []
