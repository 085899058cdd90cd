"""Runs can overlap. What an earlier one holds already is hidden in a later one."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from gen_testing.config.fitting import arms_of
from gen_testing.ranges import Ranges
from gen_testing.runs.store import Store

# Temporary views go before tables of their names, so every later query sees only what is left.
_HIDING = """
    CREATE TEMP VIEW trials AS SELECT * FROM main.trials
        WHERE NOT EXISTS (SELECT 1 FROM repeated AS r
            WHERE (r.arm, r.class, r.seed) = (trials.arm, trials.class, trials.seed));
    CREATE TEMP VIEW flips AS SELECT * FROM main.flips
        WHERE NOT EXISTS (SELECT 1 FROM repeated AS r
            WHERE (r.arm, r.class, r.seed) = (flips.arm, flips.class, flips.seed));
    CREATE TEMP TABLE left_over (block INTEGER, arm INTEGER, share, PRIMARY KEY (block, arm));
    INSERT INTO left_over SELECT block, arm,
        total(renders * (r.seed IS NULL)) / max(total(renders), 1)
        FROM main.trials LEFT JOIN repeated AS r USING (arm, class, seed) GROUP BY block, arm;
    CREATE TEMP VIEW timings AS SELECT block, arm, seconds * share AS seconds
        FROM main.timings JOIN left_over USING (block, arm);
"""
_NUDGES = """
    CREATE TEMP VIEW nudges AS SELECT block, arm, CAST(round(nudges * share) AS INTEGER) AS nudges
        FROM main.nudges JOIN left_over USING (block, arm)
"""
_TABLE = """
    CREATE TEMP TABLE repeated (
        arm INTEGER, class INTEGER, seed INTEGER, PRIMARY KEY (arm, class, seed)
    ) WITHOUT ROWID
"""


def hide_repeats(stores: Sequence[Store]) -> list[dict[int, int]]:
    """Return how many seeds that hides in each arm of each run. The files do not change.

    A seed repeats if the same search, with the same models and settings, found the same in it.
    """
    holders: dict[str, list[tuple[Store, int]]] = defaultdict(list)
    hidden, searched = [], cache(Store.searched)  # once for each run, not for each pair of arms
    for store in stores:
        store.db.execute(_TABLE)
        for arm, search in enumerate(_searches(store)):
            for other, its_arm in holders[search]:
                both = searched(other) & searched(store)
                rows = ((arm, *seed) for seed in _shared(both, other, its_arm, store, arm))
                store.db.executemany("INSERT OR IGNORE INTO repeated VALUES (?, ?, ?)", rows)
            holders[search].append((store, arm))
        hidden.append(
            dict(store.db.execute("SELECT arm, count(*) FROM repeated GROUP BY arm").fetchall())
        )
        if hidden[-1]:
            store.db.executescript(_HIDING)
            if store.rows("SELECT 1 FROM nudges LIMIT 1"):
                store.db.execute(_NUDGES)
    return hidden


def _searches(store: Store) -> Iterator[str]:
    """For each arm, all that decides what it finds."""
    settings, models = store.settings(), store.meta("models")
    fed = settings.classifier.model_dump(exclude={"file"})
    fed["layout"] = fed["layout"] or "nchw"
    shared = [models[name]["sha256"] for name in ("generator", "classifier")]
    shared += [fed, settings.names, settings.data.image_size, settings.acceptance.model_dump()]
    for arm in arms_of(settings):
        options, search = settings.options(arm.probe), settings.search
        judged = options.needs_referee and (models["referee"]["sha256"], settings.referee.min_score)
        ladder = arm.psi is None and search.ladder
        yield json.dumps([shared, arm, options.model_dump(), search.margin, ladder, judged])


def _shared(
    integers: Ranges, first: Store, first_arm: int, second: Store, second_arm: int
) -> Iterator[tuple[int, int]]:
    if (
        not integers.parts
        or first.rows("SELECT not_applicable FROM arms WHERE arm = ?", first_arm)[0][0]
    ):
        return iter(())
    labels = set(first.settings().labels) & set(second.settings().labels)
    differing = {row[:2] for row in _finds(first, first_arm) ^ _finds(second, second_arm)}
    return ((c, n) for c in labels for n in integers if (c, n) not in differing)


def _finds(store: Store, arm: int) -> set[tuple[int, int, str]]:
    return set(map(tuple, store.rows("SELECT class, seed, id FROM main.flips WHERE arm = ?", arm)))
