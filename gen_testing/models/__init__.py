"""The bundled weights, and two import paths that stored `reproduce.py` scripts use."""

__all__: list[str] = []
