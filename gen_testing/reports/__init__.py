"""What a run found, in numbers and as a page."""

__all__: list[str] = []
