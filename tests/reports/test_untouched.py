"""A scan leads with what is wrong untouched, and its advice follows the larger loss."""

import html
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from playwright.sync_api import expect

import gen_testing
from gen_testing.reports.sections import errors
from gen_testing.workloads.photos import sample
from tests.support import photos
from tests.support.helpers import query

NAMES = ["red", "green", "blue"]
CONFUSED = {(0, 1): 14, (0, 2): 3, (1, 2): 7}  # of 30 photos in each class


def read_colour(images):
    return 20 * images.mean(dim=(2, 3)) - 10


def scan_colours(out="run"):
    """Scan 4 of 90 noisy photos, of which those in `CONFUSED` have another class's colour."""
    rng = np.random.default_rng(0)
    labels = np.arange(3).repeat(30)
    shown = labels.copy()
    for (label, colour), count in CONFUSED.items():
        shown[np.flatnonzero((labels == label) & (shown == label))[:count]] = colour
    images = rng.uniform(0, 0.6, (90, 3, 16, 16)) + 0.4 * np.eye(3)[shown][..., None, None]
    data = torch.utils.data.TensorDataset(torch.tensor(images).float(), torch.tensor(labels))
    config = {"data": {"class_names": NAMES}}
    flags = {"conditions": "jpeg", "referee": "none", "preprocess": "0-1", "labels": NAMES}
    return gen_testing.scan(read_colour, data, out=out, config=config, limit=4, quiet=True, **flags)


def test_classes_and_confusions_are_of_all_measured_photos_and_lead():
    result = scan_colours()
    figures = result.runs[0]["photos"]
    assert (figures["scanned"], figures["measured"]) == (4, 90)
    by_class = [(each["name"], each["right"], each["photos"]) for each in figures["by_class"]]
    assert by_class == [("red", 13, 30), ("green", 23, 30), ("blue", 30, 30)]
    confusions = {(c["class"], c["predicted"]): c["photos"] for c in figures["confusions"]}
    assert list(confusions.items()) == Counter(CONFUSED).most_common()
    run = gen_testing.open_run(result)
    for confusion in figures["confusions"]:
        colours = [run.pixels(key).mean(axis=(0, 1)).argmax() for key in confusion["images"]]
        assert colours == [confusion["predicted"]] * min(confusion["photos"], 5)

    said = str(result)
    assert said.startswith("The classifier reads 66 of 90 photos right")
    order = ["red read as green (14)", "The search changed", "were not tested", "--field"]
    assert sorted(order, key=said.index) == order
    assert "which cost 27 points" in said and "more photos of red." in said
    assert "43%" in str(gen_testing.report(result, offline=True))


def test_few_pictures_are_stored_and_the_commonest_confusions_have_them(monkeypatch):
    monkeypatch.setattr(sample, "_MAX_PICTURES", 11)
    scan_colours()
    stored = query("run", "SELECT class, predicted FROM untouched WHERE image IS NOT NULL")
    assert Counter(tuple(row.values()) for row in stored) == {(0, 1): 5, (1, 2): 5, (0, 2): 1}


def test_the_first_screen_shows_the_confusions_and_opens_their_photos(browser):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.goto(Path(scan_colours().page).absolute().as_uri())
    for part in (".by-class", ".confusion img", ".score .notice"):
        expect(page.locator(part).last).to_be_in_viewport()
    expect(page.locator(".next li").first).to_contain_text("errors on untouched photos")
    page.locator(".confusion img").first.click()
    expect(page.locator("#count")).to_have_text("14 errors")


def test_where_conditions_cost_more_they_are_the_advice():
    folder = photos.write()
    shutil.move(folder / "cat/0.png", folder / "coffee/cat.png")
    result = gen_testing.scan(photos.Planted(), folder, conditions="dim", referee="none")
    page = html.unescape(Path(result.page).read_text("utf-8"))
    assert result.accuracy < 1 and 'RandomConditions("dim")' in page
    assert "Start with the errors" not in page + str(result)


def test_the_interval_of_a_class_covers_its_accuracy_despite_bursts():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(300):
        units = np.arange(40).repeat(rng.choice([1, 1, 1, 12], 40))
        is_right = (rng.random(40) < np.where(np.arange(40) % 2, 0.9, 0.6))[units, None]
        for each in errors.measure_classes((units % 2).tolist(), is_right, units.tolist(), "ab"):
            low, high = each.accuracy_interval
            covered.append(low <= (0.6, 0.9)[each.label] <= high)
    assert np.mean(covered) >= 0.94


@pytest.mark.parametrize("unlucky", [1, 2])
def test_a_class_of_a_photo_or_two_does_not_hide_one_that_is_surely_bad(unlucky):
    labels = [0] * unlucky + [1] * 100 + [2] * 900
    is_right = np.array([False] * unlucky + [True, False] * 50 + [True] * 900)[:, None]
    classes = errors.measure_classes(labels, is_right, range(len(labels)), "abc")
    assert [each.name for each in classes] == ["b", "a", "c"]
