"""Images without a search: plain samples, and candidates from their recipes."""

__all__: list[str] = []
