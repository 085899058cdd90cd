"""`compare --field`: the verdict is by the field photos, and only where something can tell."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gen_testing
from gen_testing import InputError
from tests.support import field
from tests.support.field import NAMES, by_disc, by_ground

FEED = {"preprocess": "0-1", "size": field.SIZE, "fit": "stretch", "quiet": True}
SPECS = "tests.support.field:by_disc", "tests.support.field:by_ground"


@pytest.fixture(autouse=True)
def _photos():
    field.write_labelled()
    field.write_field(moved=0.9)


def sort_into_classes(step=1):
    for file in sorted(Path("field").glob("*.png"))[::step]:
        folder = Path("field", NAMES[field.true_class(file)])
        folder.mkdir(exist_ok=True)
        shutil.move(file, folder)


def in_reverse(images):
    return by_disc(images).flip(1)


def test_the_field_decides_between_models_that_the_labelled_photos_cannot_tell_apart(text_referee):
    result = gen_testing.compare(
        by_ground, by_disc, data="photos", field="field", referee=text_referee, **FEED
    )
    assert result.ranking == [1, 0] and result.ok and result.measured_on == "field"
    assert [model["error_rate"] for model in result.models] == [0.3, 0]
    assert [model["sets"]["untouched"]["error_rate"] for model in result.models] == [0, 0]
    assert "by_disc is better than" in result.verdict and "text referee" in result.verdict
    assert result.field["basis"] == "referee" and result.field["differing"] == 27
    assert json.loads(Path(result.page).with_name("compare.json").read_text("utf-8")) == result

    sort_into_classes()
    by_labels = gen_testing.compare(
        by_ground, by_disc, data="photos", field="field", referee="text:no/model", **FEED
    )
    assert by_labels.field["basis"] == "labels" and "labels" in by_labels.verdict
    low, high = result.differences[0]["difference_interval"]
    exact_low, exact_high = by_labels.differences[0]["difference_interval"]
    assert low <= exact_low and exact_high < high - 0.02


def test_a_clear_difference_is_told_from_a_part_of_the_field_photos(text_referee):
    shutil.rmtree("field")
    field.write_field(count=120, moved=1)
    arguments = FEED | {"data": "photos", "field": "field", "referee": text_referee}
    by_referee = gen_testing.compare(by_disc, by_ground, **arguments)
    sort_into_classes()
    by_labels = gen_testing.compare(by_disc, by_ground, **arguments)
    for result in (by_referee, by_labels):
        assert result.is_worse and result.field["photos"] <= 90
        assert f"It used {result.field['photos']} of 360 field photos" in result.sample


def test_a_gate_fails_a_model_that_is_worse_only_in_the_field(cli, text_referee):
    flags = *field.FLAGS, "--data", "photos", "--fail-if-worse", "--referee", text_referee
    printed = cli("compare", *SPECS, *flags, "--field", "field", code=1).stdout
    assert "is worse than" in printed and "labelled photos" in printed


def test_a_gate_fails_a_loss_that_only_the_referees_errors_could_explain(cli, text_referee):
    """One in twenty labels is wrong, so the check cannot show that the referee is better."""
    for name, other in zip(NAMES, NAMES[1:] + NAMES[:1], strict=True):
        shutil.move(f"photos/{name}/0.png", f"photos/{other}/moved.png")
    flags = *field.FLAGS, "--data", "photos", "--field", "field", "--referee", text_referee
    result = json.loads(cli("compare", *SPECS, *flags, "--fail-if-worse", "--json", code=1).stdout)
    assert "seems worse than" in result["verdict"]
    assert (result["is_worse"], result["seems_worse"], result["ok"]) == (False, True, False)
    assert "seems better" in cli("compare", *SPECS[::-1], *flags, "--fail-if-worse").stdout


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ((), "was not checked"),
        (("--data", "photos", "--referee", "none"), "turned off"),
        (("--data", "few"), "too few to trust"),
    ],
)
def test_without_a_trusted_referee_there_is_no_verdict(cli, text_referee, flags, reason):
    field.write_labelled("few", count=3)
    arguments = "compare", *SPECS, *field.FLAGS, "--referee", text_referee, *flags
    arguments += "--field", "field", "--out", "out"
    cli(*arguments, "--max-loss", 100, code=2)
    result = json.loads(cli(*arguments, "--json").stdout)
    assert reason in result["verdict"] and result["field"]["basis"] is None
    assert result["ranking"] == result["differences"] == []
    assert not result["ok"] and not result["is_worse"]
    assert [model["error_rate"] for model in result["models"]] == [None, None]
    assert "cherry-snow-3.png" in Path("out/report.html").read_text("utf-8")


def test_some_labels_among_the_field_photos_check_the_referee(text_referee):
    sort_into_classes(step=2)
    labels = [NAMES, NAMES[::-1], NAMES]
    result = gen_testing.compare(
        by_disc, in_reverse, by_ground, field="field", referee=text_referee, labels=labels, **FEED
    )
    assert (result.field["basis"], result.field["labelled"]) == ("referee", 45)
    assert [model["error_rate"] for model in result.models] == [0, 0, 0.3]


def test_a_difference_holds_under_every_way_of_feeding_that_remains(text_referee):
    def by_ground_if_stretched(images):
        """A wide photo keeps its black corner only if it is not cropped."""
        has_corner = images[:, :, -1, 0].amax(dim=1) < 0.1
        return by_ground(images).where(has_corner[:, None], by_disc(images))

    for file in Path("field").iterdir():
        pixels = np.pad(Image.open(file), ((0, 0), (2, 2), (0, 0)), "edge")
        pixels[-1, :2] = 0
        Image.fromarray(pixels).save(file)
    models = by_disc, by_ground_if_stretched
    arguments = FEED | {"data": "photos", "field": "field", "referee": text_referee}
    assert gen_testing.compare(*models, **arguments).is_worse
    unstated = gen_testing.compare(*models, **arguments | {"fit": None})
    assert not unstated.is_worse and unstated.possible_loss > 0.3


def test_a_field_photo_is_not_mistaken_for_a_labelled_one_of_its_name():
    for file in Path("field").iterdir():
        name, _, number = file.name.split("-")
        Path("sorted", name).mkdir(parents=True, exist_ok=True)
        shutil.move(file, Path("sorted", name, number))
    result = gen_testing.compare(by_disc, by_ground, data="photos", field="sorted", **FEED)
    assert [model["error_rate"] for model in result.models] == [0, 0.3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"conditions": "dim"}, "not changed"),
        ({"data": "field"}, "has no labels"),
        ({"data": "photos", "describe": {"pear": "a pear"}}, "pear"),
        ({"field": None, "data": "photos", "describe": {"plum": "a plum"}}, "labels alone"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(InputError, match=message):
        gen_testing.compare(by_disc, by_ground, **{"field": "field", **arguments}, **FEED)
