"""General helpers that know nothing of searches, runs or reports."""

__all__: list[str] = []
