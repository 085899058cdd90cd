"""A grid of data sets, probes and schedules on the same seeds."""

__all__: list[str] = []
