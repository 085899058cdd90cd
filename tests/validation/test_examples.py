"""No source of a candidate, and no copy of one, is shown with its class."""

import base64
import io
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import gen_testing
from gen_testing.data.duplicates import find_units, fingerprint
from gen_testing.images import encode_png, image_key
from gen_testing.runs.database import open_store
from gen_testing.validation.annotations import open_annotations
from gen_testing.validation.questions import Questions
from gen_testing.validation.queue import Queue
from tests.support import photos, planted
from tests.support.helpers import query
from tests.support.panel import Validator


def scan(out, limit):
    run = gen_testing.scan(photos.Planted(), photos.write(), out=out, conditions="dim", limit=limit)
    return Path(run)


def set_examples(run, numbers):
    """Store these photos of each class as its plain images, whichever a scan would choose."""
    query(run, "DELETE FROM examples")
    for label, images in enumerate(photos.crops()):
        roles = ["example", "example", "practice", "check"]
        for role, number in zip(roles, numbers[label], strict=True):
            add_example(run, role, label, images[number])


def add_example(run, role, label, pixels):
    key = image_key(pixels)
    query(run, "INSERT OR IGNORE INTO images VALUES (?, ?)", key, encode_png(pixels))
    query(run, "INSERT INTO examples VALUES (?, ?, 'real', ?)", role, label, key)
    return key


def list_sources(run):
    return {row["source_image"] for row in query(run, "SELECT * FROM flips WHERE failed IS NULL")}


def split_photos(run):
    """Return, for each class, the numbers of its sources, and of the photos unlike any source."""
    sources = list_sources(run)
    splits = []
    for own in photos.crops():  # some of which overlap as the frames of a burst do
        is_source = [image_key(photo) in sources for photo in own]
        units = find_units([fingerprint(Image.fromarray(photo)) for photo in own])
        is_unlike = ~np.isin(units, units[is_source])
        splits.append((np.flatnonzero(is_source), np.flatnonzero(is_unlike)))
    return splits


def list_shown(*runs):
    with open_annotations(runs) as annotations:
        examples = Questions(annotations).examples
    shown = {image for images in examples.by_class.values() for image in images}
    return shown | examples.practice.keys() | examples.checks.keys(), examples


@pytest.fixture
def run():
    """A scan with a few finds, whose plain images are no sources."""
    run = scan("run", 3)
    set_examples(run, [others[:4] for _, others in split_photos(run)])
    return run


def test_a_scan_of_a_whole_folder_is_judged_without_examples(browser, serve, cli):
    run = scan("run", 24)
    assert len(list_sources(run)) == 24
    ada = Validator(browser, serve(run), "ada", practise=True)
    expect(ada.progress).to_have_text("0 answered · about 24 to go")
    expect(ada.page.locator("#help summary")).to_have_text("Instructions", use_inner_text=True)
    start = next(reply for reply in ada.replies if reply.url.endswith("/start"))
    assert "data:image" not in start.text()
    ada.press("0")
    assert "24 images" in cli("votes", "pack", run, "--out", "pack", "--checks").stdout
    assert "data:image" not in Path("pack/index.html").read_text()


@pytest.mark.parametrize("role", ["example", "practice", "check"])
def test_a_copy_of_a_source_is_left_out(run, role):
    before, _ = list_shown(run)
    assert len(before) == 12
    with open_store(run) as store:
        (find,) = store.rows("SELECT class, source_image FROM flips LIMIT 1")
        source = Image.fromarray(store.pixels(find["source_image"]))
    source.save("copy.jpg", quality=85)
    copy = add_example(run, role, find["class"], np.asarray(Image.open("copy.jpg")))
    query(run, "UPDATE examples SET rowid = 0 WHERE image = ?", copy)  # it would be the first
    assert copy != find["source_image"]
    assert list_shown(run)[0] == before


def test_runs_that_are_judged_together_hide_each_others_sources(run):
    whole = scan("whole", 24)
    assert list_shown(run, whole)[0] == list_shown(whole, run)[0] == set()


def test_the_number_of_examples_does_not_mark_a_class(run, cli):
    numbers = [list(others[:4]) for _, others in split_photos(run)]
    label, (sources, _) = next(pair for pair in enumerate(split_photos(run)) if len(pair[1][0]))
    for lost, count in ((1, 2), (3, 1), (4, 0)):
        numbers[label][:lost] = [sources[0]] * lost
        set_examples(run, numbers)
        shown, examples = list_shown(run)
        assert not shown & list_sources(run)
        assert [len(examples.by_class.get(label, [])) for label in range(3)] == [count] * 3

        cli("votes", "pack", run, "--out", f"pack{lost}")
        page = Path(f"pack{lost}/index.html").read_text()
        pngs = map(base64.b64decode, re.findall(r"base64,([^\"]+)", page))
        packed = {image_key(np.asarray(Image.open(io.BytesIO(png)))) for png in pngs}
        assert packed == shown - examples.checks.keys()


def test_an_open_page_drops_an_example_that_becomes_a_source(browser, serve, run):
    ada = Validator(browser, serve(run), "ada")
    expect(ada.page.locator("#examples img")).to_have_count(6)
    scan(run, 24)
    ada.press("0")
    expect(ada.page.locator("#examples img")).to_have_count(0)


def test_a_generated_source_is_no_check_and_earlier_votes_on_it_still_count(config):
    original = planted.distinct_run("original", config)
    run = shutil.copytree(original, "run")
    with open_annotations([run]) as annotations:
        queue = Queue(annotations)
        while item := queue.turn("ada").item:
            queue.answer("ada", item.blind_id, annotations.checks.get(item.image, 0), 1)
    checks = [row["image"] for row in query(run, "SELECT image FROM votes WHERE lap IS NOT NULL")]
    for check, row in zip(checks, query(run, "SELECT id FROM flips"), strict=False):
        query(run, "UPDATE flips SET source_image = ? WHERE id = ?", check, row["id"])
    shown, examples = list_shown(run)
    assert checks and not shown & set(checks)
    assert Counter(map(len, examples.by_class.values())) == {4: 3}
    (record,) = gen_testing.report(run, offline=True)["validators"]
    assert record["checks_passed"] == len(checks)
