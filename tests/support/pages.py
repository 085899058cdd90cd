"""One page of each kind, from stored runs and tiny models. Each lies in NAME/report.html."""

import shutil

import pytest
from PIL import Image

import gen_testing
from gen_testing.reports import gallery
from tests.conftest import ROOT
from tests.reports.test_report import HOSTILE
from tests.suites.test_suites import vote
from tests.support import field, field_votes, photos, thousand
from tests.support.helpers import candidates

REPORTS = (
    *("digits", "sweep", "diffusion", "scan", "unlabelled", "thousand"),
    *("field", "judged-field", "empty", "several", "limited"),
)
KINDS = (*REPORTS, "compare")
NAMES = [*HOSTILE[:2], f"{HOSTILE[2]} \u202egpj"]

_FEED = {"preprocess": "0-1", "fit": "stretch", "quiet": True}


def write_pages(refereed, digits_run, field_run, unrefereed_run):
    """Write them into the working folder."""
    stored = ROOT / "tests/stored/v6/diffusion/varied"
    copies = {"digits": digits_run, "diffusion": stored, "empty": unrefereed_run}
    for name, run in (copies | {"field": field_run, "judged-field": field_run}).items():
        shutil.copytree(run, name)
    field_votes.judge("judged-field", 40, _see_field_photo)
    _write_sweep(refereed)
    _write_scans()
    _write_thousand()
    for run in REPORTS[:-2]:
        gen_testing.report(run, offline=True)
    gen_testing.report("digits", "diffusion", "field", out="several/report.html", offline=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gallery, "MAX_BYTES", 25_000)
        gen_testing.report("sweep", "scan", out="limited/report.html", offline=True)


def _see_field_photo(file, who):
    """Some photos get each other verdict than "valid"."""
    return [*field.NAMES, "none", field_votes.sees_truth(file, who)][min(sum(file.encode()) % 8, 4)]


def _write_sweep(refereed):
    named = {"base": str(refereed), "data": {"class_names": NAMES}}
    flags = {"schedules": "fixed,adaptive", "psi": [0.8, 0.6], "seeds": "0-7", "stress": 600}
    gen_testing.generate("sweep", config=named, probes="first-flip,style-mix,random", **flags)
    rows = {row["image"]: row for row in candidates("sweep")}.values()
    vote("sweep", {row["id"]: row["class"] + "01"[n % 4 == 0] for n, row in enumerate(rows)})


def _write_scans():
    data = photos.write("wordnet", names=photos.WORDNET)
    flags = {"size": photos.SIZE, "conditions": "dim,jpeg,low-resolution", **_FEED}
    gen_testing.scan(photos.OnImageNet(), data, out="scan", referee="none", **flags)
    rows = enumerate(candidates("scan"))
    vote("scan", {row["id"]: "nn" if n % 3 == 0 else 2 * row["class"] for n, row in rows})
    gen_testing.scan(
        photos.Planted(), data, out="unlabelled", unlabelled=True, referee="none", limit=8, **flags
    )
    models = (photos.OnImageNet(darkness=darkness) for darkness in (0.5, 3, 16))
    gen_testing.compare(*models, data=data, out="compare", **flags)


def _write_thousand():
    """Every seventh class has a photo with the colour of the next."""
    files = sorted(thousand.write_photos("colours", count=1).glob("*/0.png"))
    for misread, following in zip(files[::7], files[1::7], strict=True):
        with Image.open(following) as photo:
            photo.rotate(90).save(misread)
    flags = {"size": thousand.SIZE, "conditions": "dim,warm", "referee": "none", **_FEED}
    gen_testing.scan(thousand.ByColour(), "colours", out="thousand", limit=30, **flags)
