"""Runs can overlap. A seed that several hold counts in one of them, and is hidden in the others."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from gen_testing.config.resolving import arms_of
from gen_testing.config.result_settings import arm_result_settings
from gen_testing.store.database import Store
from gen_testing.utils.ranges import Ranges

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
_SIZES = """
    SELECT count(*), (SELECT count(*) FROM sample), (SELECT count(*) FROM trials)
    FROM sample JOIN flips USING (id) WHERE image IN (SELECT image FROM votes)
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
    searched = cache(Store.searched)  # once for each run, not for each pair of arms
    hidden: dict[Store, dict[int, int]] = {}
    for store in sorted(stores, key=_precedence):
        store.db.execute(_TABLE)
        for arm, search in enumerate(_searches(store)):
            for other, its_arm in holders[search]:
                both = searched(other) & searched(store)
                rows = ((arm, *seed) for seed in _shared(both, other, its_arm, store, arm))
                store.db.executemany("INSERT OR IGNORE INTO repeated VALUES (?, ?, ?)", rows)
            holders[search].append((store, arm))
        hidden[store] = dict(
            store.db.execute("SELECT arm, count(*) FROM repeated GROUP BY arm").fetchall()
        )
        if hidden[store]:
            store.db.executescript(_HIDING)
            if store.rows("SELECT 1 FROM nudges LIMIT 1"):
                store.db.execute(_NUDGES)
    return [hidden[store] for store in stores]


def _precedence(store: Store) -> tuple[int, int, int, Path]:
    """Which run keeps a repeated seed. The order in which the runs are named plays no part.

    A run with a judged sample goes first, as only there do its verdicts stand for the unjudged.
    """
    answered, sampled, seeds = store.rows(_SIZES)[0]
    return -answered, -sampled, -seeds, store.folder.resolve()


def _searches(store: Store) -> Iterator[str]:
    """For each arm, all that decides what it finds."""
    settings, models = store.settings(), store.meta("models")
    for arm in arms_of(settings):
        roles = ["generator", "classifier"]
        roles += ["referee"] if settings.options(arm.probe).needs_referee else []
        deciding = arm_result_settings(settings, arm.probe, arm.schedule)
        yield json.dumps(
            [[models[role]["sha256"] for role in roles], arm, deciding], sort_keys=True
        )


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
