"""The probes, and the search steps that they share."""

__all__: list[str] = []
