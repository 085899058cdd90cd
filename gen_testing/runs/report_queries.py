"""Queries for the counts and rows that a report shows, and for the seeds that runs share."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from gen_testing.runs.store import Store
from gen_testing.runs.upgrades import shadow_table

_ARM_TOTALS = (
    """
    SELECT arm, count(*) AS seeds, sum(outcome != 'rejected') AS accepted,
        sum(outcome = 'salvaged') AS salvaged, sum(renders) AS renders
    FROM trials GROUP BY arm
    """,
    """
    SELECT arm, count(*) AS flips, sum(failed IS 'ssim') AS failed_ssim,
        sum(failed IS 'l2') AS failed_l2, sum(failed IS 'referee') AS failed_referee,
        sum(failed IS NULL) AS candidates
    FROM flips GROUP BY arm
    """,
    "SELECT arm, sum(nudges) AS nudges FROM nudges GROUP BY arm",
    "SELECT arm, sum(seconds) AS seconds FROM timings GROUP BY arm",
)
_ARM_PAIRS = """
    SELECT id, class, predicted, inner_image, image, score
    FROM flips LEFT JOIN scores USING (image, class) WHERE arm = ? ORDER BY seed, class, id
"""
_FIRST_FRONTIER_PAIRS = """
    SELECT id, class, predicted, inner_image, image, score, min(seed)
    FROM flips JOIN arms USING (arm) LEFT JOIN scores USING (image, class)
    WHERE probe = 'frontier' GROUP BY class ORDER BY class LIMIT ?
"""
_CREATE_REPEATED = """
    CREATE TEMP TABLE repeated (
        arm INTEGER, class INTEGER, seed INTEGER, PRIMARY KEY (arm, class, seed)
    ) WITHOUT ROWID
"""
_CREATE_REMAINING = """
    CREATE TEMP TABLE remaining (block INTEGER, arm INTEGER, share, PRIMARY KEY (block, arm));
    INSERT INTO remaining (block, arm, share) SELECT block, arm,
        total(renders * (r.seed IS NULL)) / max(total(renders), 1)
        FROM main.trials LEFT JOIN repeated AS r USING (arm, class, seed) GROUP BY block, arm;
"""
_NOT_REPEATED = """
    SELECT * FROM {stored} AS own WHERE NOT EXISTS (SELECT 1 FROM repeated AS r
        WHERE (r.arm, r.class, r.seed) = (own.arm, own.class, own.seed))
"""
# Each stands for the table of its name, so later queries see only the remaining seeds.
_SHADOWS = {
    "trials": _NOT_REPEATED,
    "flips": _NOT_REPEATED,
    "timings": """
        SELECT block, arm, seconds * share AS seconds
        FROM {stored} JOIN remaining USING (block, arm)
    """,
    "nudges": """
        SELECT block, arm, CAST(round(nudges * share) AS INTEGER) AS nudges
        FROM {stored} JOIN remaining USING (block, arm)
    """,
}
_SIZES = """
    SELECT count(*), (SELECT count(*) FROM sample), (SELECT count(*) FROM trials)
    FROM sample JOIN flips USING (id) WHERE image IN (SELECT image FROM votes)
"""

SeedResult = tuple[int, int, tuple[str, ...]]  # the class, the integer and the ids of its flips


class RunSize(NamedTuple):
    answered: int  # sampled candidates that have a vote
    sampled: int
    trials: int


class FrontierPair(NamedTuple):
    """A flip, and the last image before it that was classified correctly."""

    id: str
    label: int
    predicted: int
    inner_image: str
    image: str
    score: float | None


def read_arm_totals(store: Store) -> dict[int, dict[str, Any]]:
    """Return each arm's sums by name. A sum over no rows is left out."""
    totals: dict[int, dict[str, Any]] = defaultdict(dict)
    for query in _ARM_TOTALS:
        for sums in map(dict, store.rows(query)):
            arm = sums.pop("arm")
            totals[arm] |= sums
    return totals


def count_seeds_by_class(store: Store) -> Counter[int]:
    rows = store.rows("SELECT class, count(DISTINCT seed) FROM trials GROUP BY class")
    return Counter({row[0]: row[1] for row in rows})


def read_best_ssims(store: Store, arm: int, max_l2: float) -> list[float]:
    """Return the highest SSIM of each seed that has a flip within the L2 limit."""
    query = "SELECT max(ssim) FROM flips WHERE arm = ? AND l2 <= ? GROUP BY class, seed"
    return [ssim for (ssim,) in store.rows(query, arm, max_l2)]


def count_flip_pairs(store: Store) -> list[tuple[int, int, str | None, int]]:
    """Count the flips by class, prediction and the model's own label."""
    query = """
        SELECT class, predicted, label, count(*) FROM flips LEFT JOIN model_labels USING (image)
        GROUP BY 1, 2, 3
    """
    return list(map(tuple, store.rows(query)))


def read_block_trials(store: Store, block: int, arm: int) -> list[tuple[int, int, int]]:
    """Return (class, integer, renders) for each seed that the arm has searched in the block."""
    query = "SELECT class, seed, renders FROM trials WHERE block = ? AND arm = ?"
    return list(map(tuple, store.rows(query, block, arm)))


def read_frontier_pairs(store: Store, arm: int) -> list[FrontierPair]:
    """Return all pairs of an arm, starting with those of the lowest seeds."""
    return list(map(FrontierPair._make, store.rows(_ARM_PAIRS, arm)))


def read_first_frontier_pairs(store: Store, limit: int) -> list[FrontierPair]:
    """Return the frontier probe's pair with the lowest seed, for up to `limit` classes."""
    return [FrontierPair(*values) for *values, _ in store.rows(_FIRST_FRONTIER_PAIRS, limit)]


def read_run_size(store: Store) -> RunSize:
    return RunSize(*store.rows(_SIZES)[0])


def read_seed_results(store: Store, arm: int) -> set[SeedResult]:
    """Return each seed that the arm has searched, with what it found there."""
    flips = defaultdict(list)
    with store.transaction():
        query = "SELECT class, seed, id FROM flips WHERE arm = ? ORDER BY id"
        for label, integer, flip_id in store.rows(query, arm):
            flips[label, integer].append(flip_id)
        seeds = store.rows("SELECT class, seed FROM trials WHERE arm = ?", arm)
    return {(label, integer, tuple(flips.get((label, integer), ()))) for label, integer in seeds}


def hide_seeds(store: Store, seeds: Iterable[tuple[int, int, int]]) -> None:
    """Hide each (arm, class, integer) from later queries on this connection. Call it only once.

    The file does not change. A block's seconds and nudges shrink in proportion to its renders.
    """
    store.db.execute(_CREATE_REPEATED)
    store.db.executemany("INSERT INTO repeated (arm, class, seed) VALUES (?, ?, ?)", seeds)
    store.db.executescript(_CREATE_REMAINING)
    for table, query in _SHADOWS.items():
        shadow_table(store.db, table, query)
