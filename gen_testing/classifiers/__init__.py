"""Load the classifier under test, preprocess its input and interpret its output."""

__all__: list[str] = []
