"""`rank`, `explain` and `crosscheck`. They read a run, and change none of its records."""

__all__: list[str] = []
