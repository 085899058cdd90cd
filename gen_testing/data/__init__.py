"""Labelled images, from the places and formats in which people keep them."""

__all__: list[str] = []
