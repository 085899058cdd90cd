"""Search blocks in this process, in local workers, or on a Ray cluster."""

__all__: list[str] = []
