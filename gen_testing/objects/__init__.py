"""Runs and suites as Python objects, for scripts and notebooks."""

__all__: list[str] = []
