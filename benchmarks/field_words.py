"""Do the words name the true shift and a planted weakness, and nothing where there is none?

    python -m benchmarks.field_words FOLDER --part test

The photos' features are real. Resamples, duplicates and errors are simulated.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from benchmarks import field_sets, photo_models
from benchmarks.field_sets import Photos
from benchmarks.timing import report_targets
from gen_testing.referees.image_text import ImageTextModel
from gen_testing.referees.options import DEFAULT_TEXT_MODEL, RefereeOptions
from gen_testing.referees.text_referee import Labelled, fit_text_referee, write_texts
from gen_testing.runs.field_queries import FieldPhoto
from gen_testing.runs.pooled_photos import PooledPhotos
from gen_testing.weaknesses.confirming import Weakness, find_weaknesses
from gen_testing.weaknesses.contents import Content
from gen_testing.weaknesses.shifts import Shift
from gen_testing.weaknesses.vocabulary import list_terms
from gen_testing.weaknesses.wording import describe_shift
from gen_testing.weaknesses.words import match_words

# Model-labelled from sheets of the `dev` part, before any word was searched.
ICE = {"on ice", "ice", "snow", "in the snow"}
TRUE_CHANGES = {
    "climbing": {*ICE, "winter", "not rocks", "not on a cliff", "not in a canyon"},
    "diving": {
        *("in the air", "at a swimming pool", "indoors", "in a sports hall", "in a stadium"),
        *("not under water", "not at sea", "not water"),
    },
    "fishing": {*ICE, "winter", "not water", "not on a lake", "not at a river", "not at sea"},
    "pole vaulting": {
        *("indoors", "in a sports hall", "in a stadium", "in a gym", "crowd", "trees"),
        *("not blue sky", "not clouds", "not outdoors"),
    },
    "racing": {
        *ICE,
        *("mud", "dirt", "sand", "soil", "gravel", "dust", "on a dirt road", "on farmland"),
        *("in a desert", "not asphalt", "not on a race track"),
    },
    "throwing": {
        *("on a beach", "rocks", "on a lake", "at a river", "water", "on a street", "in a park"),
        *("not on a sports field", "not in a stadium", "not grass"),
    },
}
PLANTED_RATE = 0.6
USUAL_RATE = 0.1

Split = Callable[[Photos, np.random.Generator], tuple[np.ndarray, np.ndarray]]


class Judged(NamedTuple):
    """Photos with the referee's classes."""

    photos: Photos
    classes: np.ndarray

    def take(self, rows: np.ndarray) -> "Judged":
        return Judged(self.photos.take(rows), self.classes[rows])


class PhotoSet:
    """One part of a set, with a referee that is fitted on its labelled photos."""

    def __init__(self, folder: Path, part: str, model: ImageTextModel) -> None:
        self.name = folder.name
        self.names = field_sets.list_names(folder)
        self.terms = list_terms()
        self.texts = model.embed_texts([term.text for term in self.terms])
        photos = field_sets.read_photos(folder, part, model)
        labelled = Labelled(photos.features, photos.labels, photos.units)
        texts = write_texts(self.names, RefereeOptions())
        referee = fit_text_referee(model, self.names, texts, labelled)
        self.labelled = Judged(photos, referee.judge_held_out(labelled).classes)
        self.field = None
        self.everything = self.labelled
        if self.name in field_sets.SHIFTED:
            field = field_sets.read_photos(folder, "field", model)
            field = field.take(field_sets.select_half(len(field.files), part))
            field = field._replace(units=field.units + len(photos.units))
            self.field = Judged(field, referee.judge(field.features).classes)
            both = Photos(*map(np.concatenate, zip(photos, field, strict=True)))
            self.everything = Judged(both, np.append(self.labelled.classes, self.field.classes))

    def pool(
        self,
        labelled: Judged,
        field: Judged,
        *,
        has_labels: bool = False,
        answers: Sequence[int] | None = None,
        columns: Sequence[dict[str, str]] | None = None,
    ) -> PooledPhotos:
        """Return the photos as a report reads them from a run."""
        photos = []
        for side in (labelled, field):
            for file, label, unit, features, seen in zip(*side.photos, side.classes, strict=True):
                row = len(photos)
                photo = FieldPhoto(
                    seed=row if side is field else None,
                    file=str(file),
                    sha256=str(file),
                    unit=int(unit),
                    label=int(label) if side is labelled or has_labels else None,
                    answers=[label if answers is None else answers[row]],
                    confidence=1,
                    referee_class=int(seen),
                    referee_probability=1,
                    features=features,
                    attributes=b"",
                    columns=columns[row] if columns else {},
                    image=None,
                )
                photos.append(photo)
        features = np.concatenate([labelled.photos.features, field.photos.features])
        return PooledPhotos(photos, match_words(features, self.terms, self.texts), self.names)


def name_shifts(photos: PhotoSet) -> list[Shift]:
    shifts = photos.pool(photos.labelled, photos.field).find_shifts(is_trusted=True)
    print(f"{photos.name}:")
    for shift in shifts:
        print(" ", describe_shift(shift, photos.names, is_alone=len(shifts) == 1))
    return shifts


def split_evenly(photos: Photos, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    return split_by_chance(photos, np.full(len(photos.units), 0.5), rng)


def split_unevenly(photos: Photos, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A quarter of every other class goes to the field, and three quarters of the rest."""
    chances = rng.permutation(np.resize([0.25, 0.75], photos.labels.max() + 1))
    return split_by_chance(photos, chances[photos.labels], rng)


def split_with_copies(photos: Photos, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A tenth of the field photos occur ten times."""
    labelled, field = split_evenly(photos, rng)
    return labelled, np.repeat(field, np.where(rng.random(len(field)) < 0.1, 10, 1))


def split_by_chance(
    photos: Photos, chances: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the labelled photos and of the field. A unit stays together."""
    is_field = rng.random(photos.units.max() + 1)[photos.units] < chances
    return rng.permutation(np.flatnonzero(~is_field)), rng.permutation(np.flatnonzero(is_field))


def count_false_shifts(photos: PhotoSet, split: Split, runs: int) -> Iterator[float]:
    """Yield the share of runs with a shift: by labels, by a trusted referee, and by another."""
    rng = np.random.default_rng(0)
    for has_labels, is_trusted in ((True, False), (False, True), (False, False)):
        named = 0
        for _ in range(runs):
            sides = map(photos.everything.take, split(photos.everything.photos, rng))
            pooled = photos.pool(*sides, has_labels=has_labels)
            named += bool(pooled.find_shifts(is_trusted=is_trusted))
        yield named / runs


def plant(
    photos: PhotoSet, rates: np.ndarray, rng: np.random.Generator, cameras: np.ndarray
) -> list[Weakness]:
    """Return the weaknesses of a classifier with these error rates on `everything`."""
    everything = photos.everything
    units = rng.permutation(everything.photos.units.max() + 1)  # so that the halves differ
    everything = everything._replace(
        photos=everything.photos._replace(units=units[everything.photos.units])
    )
    labelled, field = split_evenly(everything.photos, rng)
    rows = np.append(labelled, field)
    labels = everything.photos.labels[rows]
    is_error = rng.random(len(rows)) < rates[rows]
    pooled = photos.pool(
        everything.take(labelled),
        everything.take(field),
        answers=np.where(is_error, (labels + 1) % len(photos.names), labels),
        columns=[{"camera": camera} for camera in cameras[rows]],
    )
    samples = pooled.list_samples(everything.photos.labels[field].tolist())
    return find_weaknesses([stored.sample for stored in samples])


def list_contents(weaknesses: Sequence[Weakness]) -> list[Content]:
    return [weakness.part.content for weakness in weaknesses if weakness.part.content]


def measure_weaknesses(photos: PhotoSet, runs: int) -> float:
    """Print the false and the true finds, and return the larger share of false ones."""
    rng = np.random.default_rng(0)
    labels = photos.everything.photos.labels
    counts = Counter()
    for _ in range(runs):
        cameras = rng.choice(list("ABCD"), len(labels))
        counts["even errors"] += bool(plant(photos, np.full(len(labels), 0.25), rng, cameras))
        by_class = rng.permutation(np.resize([PLANTED_RATE, USUAL_RATE], len(photos.names)))
        counts["weak classes"] += bool(list_contents(plant(photos, by_class[labels], rng, cameras)))
        found = plant(photos, np.where(cameras == "A", PLANTED_RATE, USUAL_RATE), rng, cameras)
        counts["camera"] += any(content.value == "A" for content in list_contents(found))
        if photos.field:  # the errors follow the real shift, and not the words' idea of it
            is_shifted = np.arange(len(labels)) >= len(photos.labelled.classes)
            found = plant(photos, np.where(is_shifted, PLANTED_RATE, USUAL_RATE), rng, cameras)
            counts["new place"] += any(content.word for content in list_contents(found))
    shares = ", ".join(f"{name} {count / runs:.1%}" for name, count in counts.items())
    print(f"  {photos.name}, {len(labels)} photos: {shares}")
    return max(counts["even errors"], counts["weak classes"]) / runs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    field_sets.add_arguments(parser)
    parser.add_argument("--part", choices=("dev", "test"), default="test")
    parser.add_argument("--runs", type=int, default=200)
    args = parser.parse_args()
    model = ImageTextModel(DEFAULT_TEXT_MODEL, torch.device("cpu"))
    sets = {
        name: PhotoSet(photo_models.unpack(args.data / f"{name}.tar", args.work), args.part, model)
        for name in (*field_sets.SHIFTED, *field_sets.UNSHIFTED)
    }
    missed = []

    name_shifts(sets["office"])
    actions = sets["actions"]
    shifts = [shift for shift in name_shifts(actions) if shift.label is not None]
    hits = sum(not TRUE_CHANGES[actions.names[s.label]].isdisjoint(s.words[:3]) for s in shifts)
    print(f"The true change is among the first three words for {hits} of 6 classes.")
    if hits < 4:
        missed.append("true changes")

    print("Runs that name a shift in more of the same (labels; trusted referee; untrusted):")
    for split in (split_evenly, split_with_copies, split_unevenly):
        shares = [list(count_false_shifts(photos, split, args.runs)) for photos in sets.values()]
        for name, of_set in zip(sets, shares, strict=True):
            print(f"  {split.__name__}, {name}: {'; '.join(f'{share:.1%}' for share in of_set)}")
        print(f"  {split.__name__}, all: {np.mean(shares):.1%}")
        if np.max(shares) > 0.05:
            missed.append(f"false shifts with {split.__name__}")

    print("Runs with any weakness; with a content where only classes are weak; with a planted one:")
    if max(measure_weaknesses(photos, args.runs) for photos in sets.values()) > 0.05:
        missed.append("false weaknesses")
    return report_targets(missed)


if __name__ == "__main__":
    sys.exit(main())
