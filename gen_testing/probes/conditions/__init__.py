"""The probes for sources with conditions: one condition, a combination, and a donor's light."""

__all__: list[str] = []
