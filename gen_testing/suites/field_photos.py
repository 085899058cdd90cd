"""The field photos that an export can give a label, and the sample of them that a suite keeps.

That sample stands in field.zip, with the answers of the suite's model. It guards the accuracy in
the field, as the hard images guard the one under conditions.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from gen_testing.referees.trust import judge_trust
from gen_testing.runs.field_queries import FieldPhoto, read_check, read_field_photos
from gen_testing.runs.run import Run
from gen_testing.runs.sample_queries import HardImage
from gen_testing.suites.hard_images import pack_photos
from gen_testing.suites.manifest import FIELD_PHOTOS, FieldPhotos, Origin
from gen_testing.validation.annotations import Annotations
from gen_testing.validation.field_accuracy import weigh_evidence
from gen_testing.validation.field_answers import read_field_answers, select_random, split_strata


class Labelled(NamedTuple):
    photo: FieldPhoto
    label: int
    origin: Origin


class FieldLabels:
    """A run's field photos, with their best labels. Only people's votes count.

    Attributes:
        usable: By row, the photos with a label. Left out are those that people dispute, in which
            they recognise no class, or whose label from the user they reject.
        doubt: Why the referee cannot label the photos that lack a label, if so.
        is_contradicted: Whether that is because of people's answers.
    """

    def __init__(self, run: Run, annotations: Annotations) -> None:
        self.run = run
        self.photos = read_field_photos(run.store)
        self.usable: dict[int, Labelled] = {}
        self.doubt: str | None = None
        self.is_contradicted = False
        self._answers = read_field_answers(run, self.photos, annotations, "person")
        if not self.photos:
            return
        trust = judge_trust(read_check(run.store), self.photos)
        told = weigh_evidence(self.photos, self._answers, trust, len(run.class_names))
        self.is_contradicted = trust.is_trusted and not told.trust.is_trusted
        if any(photo.label is None for photo in self.photos):
            self.doubt = told.trust.reason
        for row, (photo, answers) in enumerate(zip(self.photos, self._answers, strict=True)):
            label = told.classes[row]
            origin: Origin | None = told.origins[row]
            if origin == "referee" and not run.settings.referee.accepts(photo.referee_probability):
                origin = "unchecked"  # it may show none of the classes
            if label is not None and origin and answers.majority in (None, label):
                self.usable[row] = Labelled(photo, label, origin)
            elif label is None and not answers.is_judged and photo.referee_class is not None:
                self.usable[row] = Labelled(photo, photo.referee_class, "unchecked")

    @property
    def has_answers(self) -> bool:
        return any(answers.is_judged for answers in self._answers)

    def list_unjudged_suspects(self) -> set[str]:
        """Return the hashes of the suspects that people have yet to judge."""
        pairs = zip(self.photos, self._answers, strict=True)
        return {photo.sha256 for photo, said in pairs if said.is_suspect and not said.is_judged}

    def hash_first(self, count: int) -> str:
        """Return a hash that is the same for every scan that begins with the same photos."""
        hashes = " ".join(photo.sha256 for photo in self.photos[:count])
        return hashlib.sha256(hashes.encode()).hexdigest()

    def pack_sample(self) -> tuple[FieldPhotos, bytes] | None:
        """Return the manifest's entry for the suite's field photos, and their file's content."""
        drawn = [self.usable[row] for row in self._draw_rows() if row in self.usable]
        chosen = _shuffle([each for each in drawn if each.origin != "unchecked"])
        if not chosen:
            return None
        rows = [
            HardImage(photo.unit, photo.image or "", label, photo.predicted, None)
            for photo, label, _ in chosen
        ]
        rows, content = pack_photos(self.run, rows)
        classifier = self.run.models["classifier"]
        entry = FieldPhotos(
            file=FIELD_PHOTOS,
            images=len(rows),
            units=len({row.unit for row in rows}),
            sha256=hashlib.sha256(content).hexdigest(),
            classifier=classifier["name"],
            classifier_sha256=classifier["sha256"],
            wrong=[number for number, row in enumerate(rows) if row.predicted != row.label],
            by_origin=Counter(each.origin for each in chosen[: len(rows)]),
            scanned=len(self.photos),
            scanned_sha256=self.hash_first(len(self.photos)),
        )
        return entry, content

    def _draw_rows(self) -> list[int]:
        """Draw stored photos regardless of whether the run's classifier reads them right.

        With too many of its errors among them, a worse model would seem to do better. So of
        people's sample, suspects and agreements are taken in the same share.
        """
        stored = range(len(list(takewhile(lambda photo: photo.image, self.photos))))
        if self.doubt is None:
            return list(stored)
        rows = [row for row in stored if self.photos[row].label is not None]
        strata = split_strata(self.photos, self._answers)
        pairs = [(stratum, select_random(stratum, self._answers)) for stratum in strata]
        share = min((len(judged) / len(stratum) for stratum, judged in pairs), default=0)
        for stratum, judged in pairs:
            rows += sorted(judged)[: round(share * len(stratum))]
        return rows


def _shuffle(photos: Sequence[Labelled]) -> list[Labelled]:
    return sorted(photos, key=lambda each: each.photo.sha256)
