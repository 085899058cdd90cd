"""Faults as a regression suite: export, and replay against any classifier."""

__all__: list[str] = []
