"""Validators who judge the photos of `tests.support.field`, and scans without labelled photos."""

from pathlib import Path

import gen_testing
from gen_testing.runs.field_queries import read_field_photos
from gen_testing.validation.annotations import open_annotations
from gen_testing.validation.field_accuracy import tell_accuracy
from gen_testing.validation.study_setup import prepare_judging
from tests.support import field

FEED = {"preprocess": "0-1", "size": field.SIZE, "fit": "stretch", "quiet": True}


def scan_alone(photos, out, referee="none", classifier="by_ground", names=field.NAMES):
    model = f"tests.support.field:{classifier}"
    gen_testing.scan(model, field=photos, out=out, referee=referee, labels=list(names), **FEED)
    return Path(out)


def sees_truth(file, who):
    return field.NAMES[field.true_class(file)]


def judge(run, sample=None, sees=sees_truth, origin="person"):
    """Two validators answer on each field photo that is asked, unless `sees` returns None."""
    with open_annotations([run]) as annotations:
        prepare_judging(annotations, None, sample)
        files = {photo.image: photo.file for photo in read_field_photos(annotations.runs[0].store)}
        asked = {
            name: files[image]
            for name, image in annotations.images_by_id.items()
            if image in annotations.asked and image in files
        }
    rows = [f"{name},{who},{sees(file, who) or ''}" for name, file in asked.items() for who in "ab"]
    Path("answers.csv").write_text("\n".join(["id,validator,answer", *rows]))
    gen_testing.import_votes(run, file="answers.csv", origin=origin, replace=True)
    return list(asked.values())


def tell(run, origin="person"):
    with open_annotations([run]) as annotations:
        return tell_accuracy(annotations.runs[0], annotations, origin)
