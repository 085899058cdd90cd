"""Field photos go into a suite, which guards the accuracy on them, and into training data."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.datasets import ImageFolder

import gen_testing
from gen_testing.data.classes import sort_class_names
from gen_testing.data.opening import open_collection
from gen_testing.errors import InputError
from gen_testing.suites.training_set import name_class_folders
from tests.support import field
from tests.support.field_votes import judge, scan_alone, sees_truth


def read_manifest():
    return json.loads(Path("suite/manifest.json").read_text())


def read_table(folder):
    return list(csv.DictReader(Path(folder, "labels.csv").read_text("utf-8").splitlines()))


def field_origins():
    return [case["origin"] for case in read_manifest()["images"] if case["arm"].startswith("field")]


def fails_on_plums(images):
    return field.by_ground(images) - torch.tensor([0, 0, 100])


def test_a_trusted_referees_suite_guards_the_field_accuracy(cli, field_run):
    with pytest.raises(InputError, match="people have not judged"):
        gen_testing.export(field_run, out="suite")
    assert (
        "trained on them"
        in cli("export", field_run, "--out", "suite", "--include", "estimated").stdout
    )
    assert field_origins() == ["referee"] * 18

    same = gen_testing.replay("suite", field.by_ground, out="before.json")
    assert same.field_photos["ok"] and same.field_photos["errors"] == 18
    worse = gen_testing.replay("suite", fails_on_plums, baseline="before.json", junit="junit.xml")
    assert not worse.field_photos["ok"] and 'name="field_photos"' in Path("junit.xml").read_text()
    better = gen_testing.replay("suite", field.by_disc)
    assert better.field_photos["errors"] == 0 and "If it was trained on" in str(better)

    Path("suite/field.zip").write_bytes(b"version https://git-lfs")
    with pytest.raises(InputError, match=r"field\.zip is missing or has changed"):
        gen_testing.replay("suite", field.by_ground)


def test_peoples_answers_replace_the_referees_in_a_suite(field_run):
    unjudged = shutil.copytree(field_run, "unjudged")
    gen_testing.export(field_run, out="suite", include="estimated")
    judge(field_run)
    gen_testing.export(field_run, out="suite", include="estimated")
    gen_testing.export(unjudged, out="suite", include="estimated")
    assert field_origins() == ["people"] * 18
    assert read_manifest()["field_photos"]["by_origin"] == {"people": 18, "referee": 72}


def test_a_contradicted_referees_classes_leave_the_suite(field_run):
    gen_testing.export(field_run, out="suite", include="estimated")
    judge(field_run, sees=lambda file, who: None if file == "cherry-snow-0.png" else "lemon")
    gen_testing.export(field_run, out="suite", include="estimated")
    assert field_origins() == [] and read_manifest()["field_photos"] is None
    assert not Path("suite/field.zip").exists()


def test_errors_that_only_people_found_make_a_suite_without_labelled_data(unrefereed_run):
    with pytest.raises(InputError, match="--sample 200"):
        gen_testing.export(unrefereed_run, out="suite", include="all")
    misread = sum("snow" in file for file in judge(unrefereed_run, 60))
    exported = gen_testing.export(unrefereed_run, out="suite")
    assert (exported.by_origin, exported.field_photos) == ({"people": misread}, 60)
    assert {item.label for item in gen_testing.open_suite("suite")} == {0}
    replayed = gen_testing.replay("suite", field.by_disc)
    assert replayed.ok and replayed.controls is None and not replayed.warnings
    assert not gen_testing.replay("suite", fails_on_plums, max_failures=90).ok


def test_an_unchecked_referees_classes_are_never_estimates(text_referee):
    run = scan_alone(field.write_field(), "run", text_referee)
    for options in ({}, {"for_training": True}):
        with pytest.raises(InputError, match="not checked"):
            gen_testing.export(run, out="out", include="estimated", **options)
    exported = gen_testing.export(run, out="suite", include="all")
    assert (exported.by_origin, exported.field_photos) == ({"unchecked": 18}, 0)

    judge(run, 45)  # with more of the suspects than of the others
    gen_testing.export(run, out="suite")
    guard = read_manifest()["field_photos"]
    assert len(guard["wrong"]) / guard["images"] == pytest.approx(18 / 90, abs=0.02)


def test_the_users_labels_count_without_people_unless_those_reject_them():
    for file in list(field.write_field().iterdir()):
        Path("field", sees_truth(file, None)).mkdir(exist_ok=True)
        file.rename(Path("field", sees_truth(file, None), file.name))
    run = scan_alone("field", "run")
    assert gen_testing.export(run, out="suite").by_origin == {"labels": 18}
    asked = judge(run, 50, lambda file, who: "lemon" if file.endswith("snow-0.png") else None)
    assert len(asked) == 18
    assert gen_testing.export(run, out="suite").by_origin == {"labels": 17}
    assert gen_testing.export(run, out="training", for_training=True).by_origin == {"labels": 89}


def test_training_gets_every_photo_with_a_usable_label(cli, field_run):
    assert "newer field photos" in cli("export", field_run, "--for-training", "--out", "all").stdout
    rows = read_table("all")
    assert len(rows) == 90 and {row["origin"] for row in rows} == {"referee"}
    assert all(row["label"] == sees_truth(row["source_file"], None) for row in rows)
    assert ImageFolder("all").classes == list(field.NAMES)
    with open_collection("all") as photos:
        assert (photos.class_names, len(photos)) == (field.NAMES, 90)

    answers = {"cherry-snow-0.png": ["none"] * 2, "cherry-snow-1.png": ["plum", "lemon"]}
    answers["cherry-snow-2.png"] = ["plum"] * 2
    judge(field_run, sees=lambda file, who: answers.get(file, ["cherry"] * 2)[who == "a"])
    exported = gen_testing.export(field_run, out="judged", for_training=True)
    assert (exported.left_out, exported.by_origin) == (2, {"people": 16, "referee": 72})
    assert exported.by_class == {"cherry": 27, "lemon": 30, "plum": 31}


def test_a_class_that_the_referee_doubts_is_trained_on_only_after_people_judge_it(field_run):
    doubtful = ("cherry-snow-0.png", "lemon-sand-0.png")  # a suspect, and an agreement
    with closing(sqlite3.connect(field_run / "run.db")) as db, db:
        update = "UPDATE field SET referee_class = 1, referee_probability = 0.9 WHERE file = ?"
        db.executemany(update, zip(doubtful))
    exported = gen_testing.export(field_run, out="sure", for_training=True)
    assert (exported.images, exported.left_out, exported.to_judge) == (88, 2, 1)
    assert not {row["source_file"] for row in read_table("sure")}.intersection(doubtful)
    assert f"gen-testing annotate {field_run}" in str(exported)

    gen_testing.export(field_run, out="all", for_training=True, include="all")
    assert len(list(Path("all").glob("lemon/*_unchecked.png"))) == 2

    judge(field_run)
    exported = gen_testing.export(field_run, out="judged", for_training=True)
    assert (exported.images, exported.to_judge) == (89, 0)
    assert all(row["label"] == sees_truth(row["source_file"], None) for row in read_table("judged"))


def test_a_referees_label_is_known_as_such_among_the_users_photos(field_run, capsys):
    judge(field_run)
    gen_testing.export(field_run, out="out", for_training=True)
    Path("out/labels.csv").unlink()
    shutil.copytree("out", field.write_labelled("photos"), dirs_exist_ok=True)
    with open_collection("photos") as photos:
        assert len(photos) == 150
        assert sum(item.has_referees_label for item in photos.items) == 72
    assert "The referee, not a person, gave 72 of the labels" in capsys.readouterr().err


def test_training_copies_the_originals_and_overwrites_nothing():
    names = ("zebra", "=ÄÖ/..", "ant")
    rng = np.random.RandomState(0)
    files = {"zebra/a.jpg": "cherry", "zebra/b/a.jpg": "cherry", "c.gif": "lemon", "d.png": "plum"}
    for file, name in files.items():
        Path("harvest", file).parent.mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(field.draw(name, field.USUAL_GROUND[name], rng))
        image.resize((100, 80)).save(Path("harvest", file))
    with Path("harvest/labels.csv").open("w", newline="", encoding="utf-8") as table:
        labels = [(file, names[field.NAMES.index(name)]) for file, name in files.items()]
        csv.writer(table).writerows([("path", "label"), *labels])
    run = scan_alone("harvest", "run", names=names)

    Path("harvest/d.png").rename("harvest/renamed.png")
    Path("harvest/labels.csv").unlink()
    gen_testing.export(run, out="out", for_training=True)
    folder = ImageFolder("out")
    assert folder.targets == [0, 0, 1, 2] and {image.size for image, _ in folder} == {(100, 80)}
    with open_collection("out") as photos:
        assert (
            list(photos.class_names) == folder.classes and sorted(photos.labels) == folder.targets
        )
    for row in read_table("out")[:2]:
        assert (
            Path("out", row["file"]).read_bytes()
            == Path("harvest", row["source_file"]).read_bytes()
        )

    for out, message in (("out", "not empty"), ("harvest/out", "among the images")):
        with pytest.raises(InputError, match=message):
            gen_testing.export(run, out=out, for_training=True)
    shutil.copy("harvest/zebra/a.jpg", "harvest/zebra/b/a.jpg")
    with pytest.raises(InputError, match=r"changed 1 file since the scan, such as zebra/b/a\.jpg"):
        gen_testing.export(run, out="new", for_training=True)
    shutil.rmtree("harvest")
    with pytest.raises(InputError, match="is gone"):
        gen_testing.export(run, out="new", for_training=True)
    assert not Path("new").exists()


@given(
    st.lists(
        st.text("aAb01 ._-/\\é猫", min_size=1, max_size=4) | st.integers(0, 20).map(str),
        min_size=1,
        unique=True,
    ),
    st.booleans(),
)
def test_class_folders_sort_into_the_order_of_the_classes(names, is_sorted):
    folders = name_class_folders(sorted(names) if is_sorted else names)
    assert folders == sorted(folders) == list(sort_class_names(folders))
    assert all(Path(name).name == name and not name.startswith(".") for name in folders)
