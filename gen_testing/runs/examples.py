"""Queries for the plain images of each class, which validators and the report are shown."""

from typing import NamedTuple

from gen_testing.runs.store import Store
from gen_testing.utils.short_list_groups import MAX_FULL_LIST, group_classes


class ExampleRow(NamedTuple):
    """A typical image of a class. A run with many classes has examples of only some."""

    role: str  # example, practice or check
    label: int
    origin: str  # generated or real
    image: str


def read_examples(store: Store, *roles: str) -> list[ExampleRow]:
    """Return the examples that have one of `roles`, or else all, without loading their images."""
    rows = store.rows("SELECT role, class, origin, image FROM examples ORDER BY rowid")
    return [ExampleRow(*row) for row in rows if not roles or row["role"] in roles]


def list_classes_without_example(store: Store) -> list[int]:
    """Return the classes that a validator may be offered, and that have no example yet."""
    query = """
        SELECT class FROM flips WHERE failed IS NULL
        UNION SELECT predicted FROM flips WHERE failed IS NULL AND predicted >= 0
        UNION SELECT class FROM examples WHERE role != 'example'
    """
    labels = {label for (label,) in store.rows(query)}
    settings = store.settings()
    examples = read_examples(store, "example")
    if len(settings.names) > MAX_FULL_LIST:
        groups = group_classes(len(settings.names), set(settings.labels))
        labels = {member for label in labels for member in groups[label]}
        taken = read_taken_images(store)
        examples = [row for row in examples if row.image not in taken]
    return sorted(labels - {row.label for row in examples})


def read_taken_images(store: Store) -> set[str]:
    """Return the images that are judged or are a source, and so cannot be shown as examples."""
    query = """
        SELECT coalesce(source_image, image) FROM flips WHERE failed IS NULL
        UNION SELECT image FROM examples WHERE role != 'example'
    """
    return {image for (image,) in store.rows(query)}
