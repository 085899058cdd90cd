"""`explain`: find the pixels that decide a prediction (DeepCover)."""

__all__: list[str] = []
