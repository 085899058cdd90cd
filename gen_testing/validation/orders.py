"""Serving the images in another order than by lot."""

from gen_testing.errors import InputError
from gen_testing.store import analyses
from gen_testing.store.analyses import Ranking
from gen_testing.store.reader import Store
from gen_testing.store.validation_queries import read_scores
from gen_testing.validation.annotations import Annotations


def read_priorities(annotations: Annotations, order: str) -> dict[str, float]:
    """For each image that has one. The highest is served first."""
    found: dict[str, float] = {}
    for run in annotations.runs if order != "random" else ():
        for image, value in (
            (_read_ranks if order == "rank" else _read_referee_scores)(run.store)
            if run.images
            else ()
        ):
            found[image] = max(value, found.get(image, value))
    return found


def _read_ranks(store: Store) -> list[tuple[str, float]]:
    ranking = analyses.read(analyses.place(store.folder, Ranking), Ranking)
    if ranking is None:
        raise InputError(f"{store.folder} is not ranked. Run `gen-testing rank` on it first.")
    count = len(ranking.ranking)
    return [(row.image, -place / count) for place, row in enumerate(ranking.ranking)]


def _read_referee_scores(store: Store) -> list[tuple[str, float]]:
    if "referee" not in store.meta("models"):
        raise InputError(
            f"{store.folder} has no referee's scores. Add them with `gen-testing generate --out "
            "RUN --referee FILE`, or choose another --order."
        )
    return read_scores(store)
