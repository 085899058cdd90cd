"""Give the engine blocks of photos, each read just before it is searched."""

from collections.abc import Generator, Iterator
from contextlib import closing

from gen_testing.search.engines.pool import Results
from gen_testing.search.photos.catalogue import (
    Catalogue,
    Frame,
    hash_file,
    take_per_class,
)
from gen_testing.search.plan import Plan
from gen_testing.sources.conditions import describe_severity
from gen_testing.sources.photos import Photo
from gen_testing.sources.recipe import Recipe, Seed
from gen_testing.store import photo_queries
from gen_testing.store.blocks import Block
from gen_testing.store.reader import Store
from gen_testing.store.rows import BlockRows, Example
from gen_testing.store.validation_queries import list_classes_without_example
from gen_testing.store.writing import add_examples
from gen_testing.utils.class_names import class_name
from gen_testing.utils.log import note
from gen_testing.utils.ranges import Ranges

_SHOWN_FINDS = 3


class PhotoFeed:
    """Fills each block with the next readable photos, just before the block is searched."""

    def __init__(
        self,
        plan: Plan,
        catalogue: Catalogue,
        scanned: dict[str, str],
        changed: dict[str, str],
        engine: Results,
        quiet: bool,
    ) -> None:
        self._plan, self._catalogue, self._changed, self._engine = plan, catalogue, changed, engine
        self._frame = frame = Frame(*plan.evaluator.source.image_shape, plan.settings.data.fit)
        self._next = catalogue.read((i for i in catalogue.items if i.file not in scanned), frame)
        self._finds_to_show, self._has_run_out = 0 if quiet else _SHOWN_FINDS, False

    def results(self, blocks: Iterator[Block]) -> Generator[list[BlockRows], None, None]:
        with closing(self._engine(self._fill(blocks))) as batches:
            for batch in batches:
                yield batch
                for rows in batch:
                    self._show_finds(rows)

    def record(self, store: Store, *, is_finished: bool) -> None:
        """Store what is known of the files and, if there were too few, how many were scanned."""
        catalogue = self._catalogue
        files = {
            "available": len(catalogue.items),
            "unreadable": catalogue.unreadable,
            "changed": self._changed,
        }
        photo_queries.record_files(store, files, has_run_out=is_finished and self._has_run_out)
        if is_finished:  # for the panel's short lists; the last photos are seldom scanned
            pool = [*catalogue.training, *reversed(catalogue.items)]
            items = take_per_class(pool, 1, list_classes_without_example(store))
            read = catalogue.read(items, self._frame)
            add_examples(store, (Example("example", i.label or 0, "real", p) for i, p in read))

    def _fill(self, blocks: Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            had = set(block.stored or ())
            numbers = [number for number in block.integers if number not in had]
            photos = []
            for number, (item, pixels) in zip(numbers, self._next, strict=False):
                label = item.label
                if label is None:
                    label = int(
                        self._plan.evaluator.classifier.probabilities(pixels[None]).argmax()
                    )
                photos.append(
                    Photo(Seed(label, number), item.file, hash_file(item) or "0" * 64, pixels)
                )
            self._has_run_out = len(photos) < len(numbers)
            if photos:
                integers = Ranges.parse([*had, *(photo.seed.number for photo in photos)])
                yield block._replace(integers=integers, photos=tuple(photos))
            if self._has_run_out:
                return

    def _show_finds(self, rows: BlockRows) -> None:
        files = {row["seed"]: row["file"] for row in rows.tables["photos"]}
        labels = {row["image"]: row["label"] for row in rows.tables["model_labels"]}
        names, finds = (
            self._plan.settings.names,
            [r for r in rows.tables["flips"] if not r["failed"]],
        )
        for row in finds[: self._finds_to_show]:
            conditions = Recipe.from_json(row["recipe"]).conditions
            under = " and ".join(f"{name} ({describe_severity(name, s)})" for name, s in conditions)
            photo = f"{files[row['seed']]} ({names[row['class']]})"
            answer = labels.get(row["image"]) or class_name(row["predicted"], names)
            note(f"Found: {photo} is read as {answer} under {under}.")
            self._finds_to_show -= 1
