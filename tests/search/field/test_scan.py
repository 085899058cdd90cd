import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gen_testing
from gen_testing.errors import InputError
from gen_testing.runs.votes import Vote
from gen_testing.validation.annotations import open_annotations
from tests.support import field
from tests.support.field import by_disc
from tests.support.helpers import query

BY_GROUND = "tests.support.field:by_ground"
ON_SNOW = {f"cherry-snow-{number}.png" for number in range(18)}


@pytest.fixture
def scan(text_referee):
    field.write_labelled()
    field.write_field()

    def run(classifier=BY_GROUND, data="photos", **arguments):
        usual = {"field": "field", "out": "run", "referee": text_referee, "probes": "field"}
        usual |= {"preprocess": "0-1", "size": field.SIZE, "fit": "stretch", "quiet": True}
        return gen_testing.scan(classifier, data, **usual | arguments)

    return run


def figures(result):
    return result["runs"][0]["field"]


def test_the_photos_on_which_the_referee_disagrees_are_candidates(field_run):
    run = gen_testing.open_run(field_run)
    finds = [find for find in run.candidates if find.probe == "field"]
    assert {find.source_file for find in finds} == ON_SNOW
    assert {run.class_names[find.label] for find in finds} == {"cherry"}
    assert all(find.is_estimated_valid and find.source is None for find in finds)
    assert run.is_complete


def test_the_told_accuracy_is_the_true_one_and_the_labelled_photos_are_scanned_too(field_run):
    (run,) = gen_testing.report(field_run, offline=True)["runs"]
    assert (run["field"]["photos"], run["field"]["basis"]) == (90, "referee")
    assert run["field"]["accuracy"] == pytest.approx(72 / 90)
    low, high = run["field"]["accuracy_interval"]
    assert 0.6 < low < 0.72 and 0.88 < high < 0.95
    assert (run["photos"]["accuracy"], run["photos"]["scanned"]) == (1, 60)


@pytest.mark.usefixtures("forked_workers")
def test_an_extended_scan_with_workers_equals_one_in_one_go(scan):
    conditions = {
        "probes": "severity",
        "conditions": "dim",
        "config": {"search": {"block_size": 8}},
    }
    scan(limit=30, out="whole", **conditions)
    assert figures(scan(limit=11, **conditions))["photos"] == 11
    gen_testing.scan(out="run", limit=30, workers=1, quiet=True)
    assert Path("run/candidates.csv").read_text() == Path("whole/candidates.csv").read_text()
    for sql in ("SELECT * FROM field ORDER BY seed, file", "SELECT seed, file FROM photos"):
        assert query("run", sql) == query("whole", sql)


def test_without_labelled_photos_there_are_suspects_but_no_figure(scan):
    result = scan(data=None, labels=field.NAMES)
    assert result["runs"][0]["photos"] is None
    told = figures(result)
    assert told["accuracy"] is told["accuracy_interval"] is told["basis"] is None
    finds = gen_testing.open_run(result).candidates
    assert {find.source_file for find in finds} == ON_SNOW
    assert not any(find.is_estimated_valid for find in finds)
    assert "annotate run --sample" in str(result)


@pytest.mark.parametrize("data", ["photos", None])
def test_class_folders_in_the_field_are_its_labels(scan, data):
    for file in Path("field").glob("*.png"):
        name = "plum" if file.name == "lemon-sand-0.png" else field.NAMES[field.true_class(file)]
        Path("field", name).mkdir(exist_ok=True)
        file.rename(Path("field", name, file.name))
    result = scan(data=data)
    assert (figures(result)["basis"], figures(result)["accuracy"]) == ("labels", 71 / 90)
    finds = {Path(find.source_file).name: find for find in gen_testing.open_run(result).candidates}
    assert set(finds) == ON_SNOW | {"lemon-sand-0.png"}
    assert not finds["lemon-sand-0.png"].is_estimated_valid  # the referee doubts that label


def test_names_that_say_nothing_give_no_figure_for_a_shifted_field_until_they_are_described(scan):
    field.write_labelled("coded", names=("a1", "b2", "c3"))
    told = figures(scan(data="coded"))
    assert told["accuracy"] is None
    assert not any(find.is_estimated_valid for find in gen_testing.open_run("run").candidates)
    described = scan(data="coded", out="told", describe=["A1=a cherry", "b2=lemon", "c3=plum"])
    assert figures(described)["accuracy"] == pytest.approx(72 / 90)
    with pytest.raises(InputError, match="other descriptions"):
        scan(data="coded", out="told", describe={"a1": "a plum"})


def test_a_field_with_many_photos_of_no_class_gets_no_figure(scan):
    rng = np.random.RandomState(0)
    for number in range(40):
        Image.fromarray(field.draw("nothing", "grass", rng)).save(f"field/empty-{number}.png")
    assert figures(scan())["accuracy"] is None


def test_unreadable_files_are_left_out_and_copies_count_once(scan):
    alone = figures(scan(out="alone"))
    Path("field/broken.png").write_bytes(b"no image")
    for number in range(30):
        shutil.copy("field/plum-water-0.png", f"field/plum-water-copy{number}.png")
    told = figures(scan())
    assert told["photos"] == 120
    assert np.ptp(told["accuracy_interval"]) > np.ptp(alone["accuracy_interval"])
    assert gen_testing.open_run("run").is_complete


def test_a_python_data_set_can_be_the_field(scan):
    images = [Image.open(file) for file in sorted(Path("field").iterdir())]
    assert figures(scan(field=images))["accuracy"] == pytest.approx(72 / 90)
    with pytest.raises(InputError, match="Python data set"):
        gen_testing.scan(out="run")


def test_without_its_model_the_scan_says_what_is_missing_and_asks_for_people(scan, capsys):
    result = scan(referee=None)
    assert "siglip-base-patch16-224 (813 MB)" in capsys.readouterr().err
    assert (figures(result)["photos"], figures(result)["accuracy"]) == (90, None)
    assert result["candidates"] == 0
    assert figures(scan(referee=None))["photos"] == 90


def test_a_scan_without_field_photos_does_not_load_the_text_model(scan, capsys):
    result = scan(field=None, referee=None, probes="severity", conditions="dim", limit=3)
    assert figures(result) is None
    assert "siglip" not in capsys.readouterr().err
    with pytest.raises(InputError, match="without --field"):
        scan()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"field": "nowhere"}, "does not exist"),
        ({"classes": "cherry"}, "Leave out --classes"),
        ({"referee": "mine.py:referee"}, "judged by the text referee"),
        ({"referee": "text:photos"}, "has no config.json"),
        ({"describe": "a red disc"}, "a class and its description"),
        ({"describe": {"chery": "a red disc"}}, "cherry"),
        ({"data": None}, "--labels"),
        ({"data": None, "probes": "severity"}, "pass --data too"),
        ({"field": None}, "--field"),
        ({"field": None, "probes": None, "referee": None, "describe": "plum=x"}, "--referee text"),
        ({"out": "field/run"}, "among the images"),
    ],
)
def test_bad_input_is_refused_before_a_run_is_made(scan, arguments, cause):
    with pytest.raises(InputError, match=cause):
        scan(**arguments)
    assert not list(Path().rglob("run.db"))


def test_changed_field_photos_are_refused_and_moved_ones_are_found(scan, tmp_path):
    scan(limit=20)
    shutil.copy("field/plum-water-0.png", "field/new.png")
    with pytest.raises(InputError, match="1 file added"):
        scan()
    Path("field/new.png").unlink()
    Path("moved").mkdir()
    for name in ("run", "photos", "field"):
        Path(name).rename(Path("moved", name))
    assert figures(gen_testing.scan(BY_GROUND, out="moved/run", limit=25))["photos"] == 25


def test_a_damaged_field_block_is_found_left_out_and_searched_again(field_run, cli, refused):
    before = (field_run / "candidates.csv").read_text()
    assert json.loads(cli("doctor", field_run, "--json").stdout)["ok"]
    query(field_run, "UPDATE field SET answers = '[7]' WHERE seed = 100000003")
    assert "has changed" in refused("doctor", field_run)
    cli("doctor", field_run, "--recover", "mended")
    cli("scan", "--out", "mended", "--classifier", BY_GROUND)
    assert Path("mended/candidates.csv").read_text() == before


def test_rank_puts_the_photos_first_that_the_referee_doubts(scan, text_referee, field_run):
    feed = {"preprocess": "0-1", "size": field.SIZE, "labels": field.NAMES}
    ranked = gen_testing.rank("field", BY_GROUND, referee=text_referee, **feed)
    assert ranked.method == "referee"
    assert set(ranked.ids[:18]) == ON_SNOW
    of_run = gen_testing.rank(field_run, BY_GROUND, method="referee")
    scores = {find.id: find.score for find in gen_testing.open_run(field_run).candidates}
    assert all(row["score"] >= scores[row["id"]] - 0.01 for row in of_run.ranking)
    with pytest.raises(InputError, match="only numbers"):
        gen_testing.rank("field", BY_GROUND, referee=text_referee, preprocess="0-1")


def test_the_referees_labels_do_not_become_the_users_through_an_export(scan, field_run):
    exported = gen_testing.export(field_run, out="exported", for_training=True)
    again = figures(scan(field=exported, out="again"))
    assert (again["basis"], again["labelled"], again["photos"]) == ("referee", 0, 90)
    unchecked = figures(scan(by_disc, data=exported, out="unchecked"))
    assert unchecked["accuracy"] is None and "not checked" in unchecked["reason"]


def test_photos_of_no_class_are_not_exported_for_training(scan):
    rng = np.random.RandomState(0)
    for number in range(6):
        Image.fromarray(field.draw("nothing", "grass", rng)).save(f"field/empty-{number}.png")
    exported = gen_testing.export(scan(), out="exported", for_training=True)
    assert (exported.images, exported.left_out) == (90, 6)
    assert not list(Path("exported").glob("*/empty*"))


def test_simulated_votes_lead_to_people_and_not_to_an_export(scan, cli):
    scan(data=None, labels=field.NAMES)
    cli("votes", "pack", "run", "--sample", 90, "--out", "pack")
    photos = query("run", "SELECT file, image FROM field")
    with open_annotations(["run"]) as annotations, annotations.writing():
        for validator in "ab":
            annotations.record(
                Vote(row["image"], None, validator, "simulated", field.true_class(row["file"]))
                for row in photos
            )
    result = gen_testing.report("run", offline=True)
    assert figures(result)["accuracy"] == pytest.approx(0.8)
    assert "annotate run --sample" in str(result)
    assert "--for-training" not in Path(result.page).read_text("utf-8")


def test_the_columns_that_were_searched_are_named(scan):
    for file in sorted(Path("field").iterdir())[::2]:
        Path("field/north").mkdir(exist_ok=True)
        file.rename(Path("field/north", file.name))
    for file in Path("field").glob("*.png"):
        Path("field/south").mkdir(exist_ok=True)
        file.rename(Path("field/south", file.name))
    assert "also sought by folder" in str(scan().field)
    with pytest.raises(InputError, match="--unlabelled"):
        gen_testing.rank("field", BY_GROUND, preprocess="0-1")
