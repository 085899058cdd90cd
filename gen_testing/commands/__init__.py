"""The library side of the small commands: doctor, init, referee score, sample and study."""

__all__: list[str] = []
