"""Running a search, and the folder that records it."""

__all__: list[str] = []
