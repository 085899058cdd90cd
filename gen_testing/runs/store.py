"""`Store`: an open connection to `run.db`. Writers use it directly, and `Run` reads through it."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from gen_testing.config.schema import Settings
from gen_testing.images import Pixels, decode_png
from gen_testing.runs.kinds import KINDS
from gen_testing.runs.upgrades import upgrade_meta
from gen_testing.utils.ranges import Ranges


class Domain(NamedTuple):
    """The class names and image shape, which runs must share to be compared or judged together."""

    names: tuple[str, ...]
    shape: tuple[int, ...]


class Store:
    def __init__(self, folder: Path, db: sqlite3.Connection) -> None:
        self.folder = folder
        self.db = db

    def meta(self, key: str) -> dict[str, Any]:
        row = self.db.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
        try:
            return upgrade_meta(key, dict(json.loads(row[0])))
        except (TypeError, ValueError, KeyError, AttributeError) as error:
            raise sqlite3.DatabaseError(f"its {key} cannot be read") from error

    def optional_meta(self, key: str) -> dict[str, Any]:
        """Return a value that not every run has, or else an empty dict."""
        return self.meta(key) if self.has_meta(key) else {}

    def has_meta(self, key: str) -> bool:
        return bool(self.rows("SELECT 1 FROM meta WHERE key = ?", key))

    def settings(self) -> Settings:
        try:
            settings = Settings.model_validate(self.meta("settings"))
        except (ValueError, TypeError) as error:
            raise sqlite3.DatabaseError("its settings cannot be read") from error
        if settings.workload not in KINDS:
            raise sqlite3.DatabaseError("its settings name an unknown workload")
        return settings

    def domain(self) -> Domain:
        (image,) = self.rows("SELECT image FROM examples LIMIT 1")[0]
        return Domain(self.settings().names, self.pixels(image).shape)

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        return self.db.execute(query, values).fetchall()

    def count_candidates(self) -> int:
        return int(self.rows("SELECT count(*) FROM main.flips WHERE failed IS NULL")[0][0])

    def count_candidates_by_block(self) -> dict[int, Counter[int]]:
        """Return the number of candidates in each arm, for each block that has any."""
        counts: dict[int, Counter[int]] = defaultdict(Counter)
        query = "SELECT block, arm, count(*) FROM flips WHERE failed IS NULL GROUP BY block, arm"
        for block, arm, count in self.rows(query):
            counts[block][arm] = count
        return counts

    def count_seeds(self) -> int:
        """Return the number of seeds that have been searched."""
        query = """
            SELECT count(*) FROM (SELECT block, min(arm) AS arm FROM main.timings GROUP BY block)
            CROSS JOIN main.trials USING (block, arm)
        """
        return int(self.rows(query)[0][0])

    def count_votes(self) -> int:
        """Return the number of stored votes, with attention checks and undone answers."""
        return int(self.rows("SELECT count(*) FROM votes")[0][0])

    def blocks(self) -> dict[int, str]:
        """Return the integers of each committed block, as text for `Ranges.parse`."""
        return dict(self.db.execute("SELECT block, seeds FROM blocks").fetchall())

    def searched(self) -> Ranges:
        """Return the integers that are committed in every chosen class."""
        groups: list[list[range]] = [[] for _ in self.settings().class_groups]
        for block, text in self.blocks().items():
            groups[block % len(groups)] += Ranges.parse(text).parts
        return reduce(Ranges.__and__, map(Ranges.of, groups))

    def png(self, image: str) -> bytes:
        row = self.db.execute("SELECT png FROM images WHERE image = ?", (image,)).fetchone()
        if row is None:
            raise sqlite3.DatabaseError(f"image {image} is missing")
        return bytes(row[0])

    def pixels(self, image: str) -> Pixels:
        try:
            return decode_png(self.png(image))
        except (OSError, SyntaxError, ValueError) as error:  # Pillow raises all three
            raise sqlite3.DatabaseError(f"image {image} cannot be read") from error

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[None]:
        """Commit all or nothing. A reader gets one consistent view while a search goes on."""
        self.db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        with self.db:
            yield
