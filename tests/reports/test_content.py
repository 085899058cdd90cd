"""The report on what field photos show, from scans with a real image-text model."""

import shutil
from pathlib import Path

import gen_testing
from tests.support import field
from tests.support.field_votes import FEED, judge
from tests.support.helpers import candidates

MODEL = "tests.support.field:by_ground"


def confirmed(result):
    return [each for each in result.runs[0]["weaknesses"] if each["confirmed"]]


def test_the_snow_is_named_as_a_shift_and_as_a_weakness_with_its_own_finds(field_run):
    result = gen_testing.report(field_run, offline=True)
    (shift,) = result.runs[0]["field"]["shifts"]
    assert (shift["class"], shift["class_name"]) == (0, "cherry")
    assert "snow" in shift["words"][0] and "not grass" in shift["words"]
    assert len(shift["examples"]) == len(shift["labelled_examples"]) == 5

    rows = candidates(field_run)
    on_snow = {row["id"]: row["image"] for row in rows if "snow" in row["source_file"]}
    assert set(shift["examples"]) <= set(on_snow.values())
    first = confirmed(result)[0]
    assert first["only_class"] == 0 and first["contents"] and first["rate"] == 1
    assert first["description"].endswith("Field photos are judged by the referee.")
    assert set(first["finds"]) == set(on_snow)
    for each in result.runs[0]["weaknesses"]:
        assert each.get("is_of_field") or on_snow.keys().isdisjoint(each["finds"])
    for text in (str(result), Path(result.page).read_text("utf-8")):
        assert shift["description"] in text and first["name"] in text


def test_an_unchecked_referee_gives_no_weakness_but_shows_the_users_words(text_referee):
    photos = field.write_field(count=10)
    flags = FEED | {"labels": list(field.NAMES), "words": ["<i>deep</i> snow"]}
    result = gen_testing.scan(MODEL, field=photos, referee=text_referee, out="run", **flags)
    assert not result.runs[0]["weaknesses"] and not result.runs[0]["field"]["shifts"]
    assert '"<i>deep</i> snow" clearly fits 6 of 30 field photos.' in str(result)
    page = Path(result.page).read_text("utf-8")
    assert "clearly fits 6 of 30" in page and "<i>deep" not in page


def test_a_subfolder_is_named_by_labels_alone():
    for file in list(field.write_field("flat", count=60, moved=0.5).iterdir()):
        name, ground, _ = file.name.split("-")
        folder = Path("field", "north" if ground == "snow" else "south", name)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.move(file, folder)
    data = field.write_labelled(count=4)
    result = gen_testing.scan(
        MODEL, data, field="field", probes="field", referee="none", out="run", **FEED
    )
    first = confirmed(result)[0]
    assert first["description"] == (
        'Field photos of cherry whose folder is "north": 100% wrong, against 0% of those with '
        "another folder."
    )
    assert len(first["finds"]) == 30


def test_votes_on_a_sample_give_no_weakness_and_on_all_photos_they_are_named(unrefereed_run):
    judge(unrefereed_run, sample=40, origin="simulated")
    result = gen_testing.report(unrefereed_run, offline=True, origin="simulated")
    assert result.runs[0]["field"]["basis"] == "people" and not confirmed(result)
    assert "No weakness was sought" in Path(result.page).read_text("utf-8")

    judge(unrefereed_run, sample=90, origin="simulated")
    result = gen_testing.report(unrefereed_run, offline=True, origin="simulated")
    first = confirmed(result)[0]
    assert first["name"].startswith("Field photos of cherry") or first["attributes"]
    assert first["description"].endswith("Field photos are judged by simulated votes.")
