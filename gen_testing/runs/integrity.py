"""Check that `run.db` still holds what was written to it."""

import json
import math
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gen_testing.config.schema import Settings
from gen_testing.images import decode_png, image_key
from gen_testing.probes.field import FIELD_START
from gen_testing.runs.field_queries import read_terms
from gen_testing.runs.rows import arm_rows, flip_id
from gen_testing.runs.schema import BLOCK_TABLES, PHOTO_TABLES
from gen_testing.runs.store import Store
from gen_testing.runs.upgrades import select_stored
from gen_testing.sources.recipe import Recipe
from gen_testing.utils.ranges import Ranges

_IMAGES = ("image", "source_image", "inner_image")
_ARM_COLUMNS = ("arm", "name", "probe", "schedule", "psi", "centre", "cutoff")
_AMOUNTS = {"timings": "seconds", "trials": "renders", "nudges": "nudges"}
_PAGE = 500

Tables = Mapping[str, Sequence[sqlite3.Row]]  # the rows of one block, by table


class RunFacts(NamedTuple):
    """What a run's rows are checked against."""

    settings: Settings
    models: dict[str, Any]
    has_photos: bool  # a row of the table `photos` for each seed

    @classmethod
    def of(cls, store: Store) -> "RunFacts":
        return cls(store.settings(), store.meta("models"), store.has_meta("photos"))


def check_pages(store: Store, pragma: str = "quick_check") -> None:
    """Run SQLite's check of its structure. The quick one takes a second for a million seeds."""
    message = store.rows(f"PRAGMA {pragma}(1)")[0][0]
    if message != "ok":
        raise sqlite3.DatabaseError(message.rpartition("\n")[2])


def find_damage(store: Store) -> str | None:
    """Describe the first damage in the record, if any. Short reads let others write meanwhile."""
    try:
        return next(_list_damage(store), None)
    except Exception as error:  # a damaged value can cause any
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            raise
        return str(error) if isinstance(error, sqlite3.Error) else "a value cannot be read"


def _list_damage(store: Store) -> Iterator[str]:
    check_pages(store, "integrity_check")
    run = RunFacts.of(store)
    settings = run.settings
    for (key,) in store.rows("SELECT key FROM meta"):
        store.meta(key)
    arms = store.rows("SELECT * FROM arms ORDER BY arm")
    if list(map(_identify_arm, arms)) != list(map(_identify_arm, arm_rows(settings))):
        yield "its arms are not those of its settings"
    # An image may be voted on and be gone, until the block that a recovery left out is searched.
    for table, *_ in store.rows("PRAGMA foreign_key_check"):
        if table != "votes":
            yield f"a row of {table} refers to one that is missing"
    last = 0
    while page := store.rows(
        "SELECT rowid, image, png FROM images WHERE rowid > ? LIMIT ?", last, _PAGE
    ):
        last = page[-1][0]
        yield from (f"image {key} has changed" for _, key, png in page if not is_image(key, png))
    for (number,) in store.rows("SELECT block FROM blocks"):
        with store.transaction():
            seeds, tables = read_block(store.db, number)
        if not is_block(number, seeds, tables, run):
            yield f"block {number} is incomplete or has changed"
    if not all(is_vote(vote, settings) for vote in store.rows("SELECT * FROM votes")):
        yield "a vote cannot be read"
    if not all(is_probability(score) for (score,) in store.rows("SELECT score FROM scores")):
        yield "a score cannot be read"
    if not all(is_example(row, settings) for row in store.rows("SELECT * FROM examples")):
        yield "an example cannot be read"
    if not all(_is_stress_row(row, settings) for row in store.rows("SELECT * FROM stress")):
        yield "the stress sample cannot be read"
    if not all(is_untouched_photo(row, settings) for row in store.rows("SELECT * FROM untouched")):
        yield "the answers on untouched photos cannot be read"
    checked = store.rows("SELECT * FROM field WHERE seed IS NULL")
    if not all(is_field_photo(row, settings) for row in checked):
        yield "the referee's answers on labelled photos cannot be read"
    read_terms(store)
    store.domain()


def is_untouched_photo(row: sqlite3.Row, settings: Settings) -> bool:
    has_classes = _has_classes(row, len(settings.names))
    return has_classes and isinstance(row["unit"], int) and set(row["errors"]) <= {"0", "1"}


def is_field_photo(row: sqlite3.Row, settings: Settings) -> bool:
    classes = range(len(settings.names))
    answers = json.loads(row["answers"])
    return (
        all(row[key] is None or row[key] in classes for key in ("label", "referee_class"))
        and bool(answers)
        and all(answer == -1 or answer in classes for answer in answers)
        and (row["referee_class"] is None or is_probability(row["referee_probability"]))
        and isinstance(json.loads(row["columns"]), dict)
    )


def _is_stress_row(row: sqlite3.Row, settings: Settings) -> bool:
    return _has_classes(row, len(settings.names)) and len(row["attributes"]) % 4 == 0


def _identify_arm(row: Any) -> list[object]:
    """Leave out what a later release may change or add, such as the wording of a reason."""
    return [*(row[name] for name in _ARM_COLUMNS), row["not_applicable"] is None]


def read_block(db: sqlite3.Connection, number: int) -> tuple[str, Tables]:
    (seeds,) = db.execute("SELECT seeds FROM blocks WHERE block = ?", (number,)).fetchone()
    tables = {}
    for table in (*BLOCK_TABLES, *PHOTO_TABLES):
        query = f"SELECT * FROM ({select_stored(db, table)}) WHERE block = ?"
        tables[table] = db.execute(query, (number,)).fetchall()
    return seeds, tables


def is_block(number: int, seeds: str, tables: Tables, run: RunFacts) -> bool:
    """Check that each seed occurs once in each arm, and that each flip matches its id."""
    settings = run.settings
    integers = Ranges.parse(seeds)
    classes = len(settings.names)
    size = settings.search.block_size or 1
    groups = settings.class_groups
    if not integers.parts[0][0] // size == integers.last // size == number // len(groups):
        return False

    if settings.is_class_conditional:
        labels = groups[number % len(groups)] or settings.labels
        expected = [(label, integer) for label in labels for integer in integers]
    else:  # each integer is one image, of any class
        label_of = {row["seed"]: row["class"] for row in tables["trials"]}
        expected = [(label_of.get(integer, -1), integer) for integer in integers]
    if not all(label in range(classes) for label, _ in expected):
        return False
    if settings.has_field and integers.last >= FIELD_START:
        seen = sorted(row["seed"] for row in tables["field"] if is_field_photo(row, settings))
        if seen != list(integers):
            return False
    elif run.has_photos and not _are_photos(tables, expected, classes):
        return False
    arms = {
        row["arm"]: row["name"]
        for row in arm_rows(settings)
        if not row["not_applicable"] and settings.searches(row["probe"], integers.last)
    }
    trials = Counter((row["arm"], row["class"], row["seed"]) for row in tables["trials"])
    amounts = [row[column] for table, column in _AMOUNTS.items() for row in tables[table]]
    return (
        trials == Counter((arm, *seed) for arm in arms for seed in expected)
        and all(row["outcome"] in ("accepted", "salvaged", "rejected") for row in tables["trials"])
        and sorted(row["arm"] for row in tables["timings"]) == list(arms)
        and all(map(_is_amount, amounts))
        and all(
            (flip["arm"], flip["class"], flip["seed"]) in trials
            and flip["id"] == flip_id(run.models, arms[flip["arm"]], flip["recipe"])
            and _is_flip(flip, classes)
            for flip in tables["flips"]
        )
    )


def _is_flip(flip: sqlite3.Row, classes: int) -> bool:
    recipes = filter(None, (flip["source_recipe"], flip["inner_recipe"]))
    return (
        flip["predicted"] in range(-1, classes)
        and flip["failed"] in (None, "ssim", "l2", "referee")
        and all(is_probability(flip[key]) for key in ("confidence", "class_probability"))
        and all(isinstance(flip[key], float | None) for key in ("ssim", "l2", "stability"))
        and all(map(Recipe.from_json, recipes))
    )


def _are_photos(tables: Tables, seeds: list[tuple[int, int]], classes: int) -> bool:
    integers = {integer for _, integer in seeds}
    return (
        sorted((row["class"], row["seed"]) for row in tables["photos"]) == sorted(seeds)
        and all(
            _has_classes(row, classes)
            and isinstance(row["file"], str)
            and is_probability(row["confidence"])
            for row in tables["photos"]
        )
        and all(
            row["seed"] in integers
            and row["is_error"] in (0, 1)
            and isinstance(row["condition"], str)
            and is_probability(row["severity"])
            for row in tables["rates"]
        )
    )


def _has_classes(row: sqlite3.Row, classes: int) -> bool:
    return row["class"] in range(classes) and row["predicted"] in range(-1, classes)


def images_of(tables: Tables) -> set[str]:
    """Return the keys of the images that a block's rows refer to."""
    of_photos = {row[key] for row in tables["photos"] for key in ("image", "hard_image")}
    of_flips = {flip[key] for flip in tables["flips"] for key in _IMAGES}
    of_field = {row["image"] for row in tables["field"]}
    return (of_flips | of_photos | of_field) - {None}


def is_image(key: str, png: bytes) -> bool:
    try:
        return image_key(decode_png(png)) == key
    except Exception:  # Pillow raises several
        return False


def is_vote(vote: sqlite3.Row, settings: Settings) -> bool:
    return (
        all(isinstance(vote[key], str) for key in ("image", "validator"))
        and vote["origin"] in ("person", "model", "simulated")
        and (vote["answer"] is None or vote["answer"] in range(-2, len(settings.names)))
        and vote["round"] in (1, 2)
        and all(_is_amount(value) for value in (vote["at"], vote["lap"] or 0, vote["seconds"] or 0))
    )


def is_example(row: sqlite3.Row, settings: Settings) -> bool:
    return row["class"] in range(len(settings.names))


def is_probability(value: object) -> bool:
    return isinstance(value, float) and 0 <= value <= 1.05  # probabilities may sum to a little more


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value) and 0 <= value < 1e11
