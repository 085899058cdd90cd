"""Find the kinds of image on which a classifier errs more, confirm them, and put them in words."""

__all__: list[str] = []
