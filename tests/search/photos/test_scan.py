"""`scan` on photos with planted weaknesses. The referee has its own tests."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import gen_testing
from gen_testing import InputError
from tests.support import kills, photos
from tests.support.helpers import candidates, query, snapshot
from tests.support.photos import Planted

MARGIN = photos.LEAD / 4
SPEC = "tests.support.photos:classifier"
FLAGS = "--classifier", SPEC, "--data", "photos", "--conditions", photos.CONDITIONS, "--out", "run"


@pytest.fixture(autouse=True)
def folder():
    return photos.write()


def scan(model=None, out="run", data="photos", **flags):
    flags = {"conditions": photos.CONDITIONS, "quiet": True} | flags
    return gen_testing.scan(model or Planted(), data, out=out, **flags)


def margins(model, run):
    batch, labels = next(iter(torch.utils.data.DataLoader(gen_testing.open_run(run).dataset(), 99)))
    logits = model(batch)
    return logits[range(len(labels)), labels] - logits[range(len(labels)), (labels + 1) % 3]


def test_the_command_names_the_planted_condition_and_leaves_the_photos_alone(cli, folder):
    before = snapshot(folder)
    result = cli("scan", "--classifier", SPEC, "--data", "photos", "--conditions", "dim,noise,jpeg")
    run = Path("runs/tests-support-on-photos")
    assert "will take about" in result.stderr and "Found: " in result.stderr
    assert "There is no referee" in result.stderr and "dinov2-small" in result.stderr
    assert "reads 24 of 24 photos right: 100%" in result.stdout
    assert "For 24 of them it has a find" in result.stdout
    assert snapshot(folder) == before

    for row in candidates(run):
        assert row["source_file"].startswith(photos.NAMES[int(row["class"])] + "/")
        assert row["conditions"].startswith("dim=") and ";" not in row["conditions"]
    found = json.loads(cli("scan", "--out", run, "--json").stdout)
    reported = json.loads(cli("report", run, "--json").stdout)
    assert found == reported | {"diversity_caveat": None}
    worst, *others = found["runs"][0]["photos"]["conditions"]
    assert (worst["condition"], worst["finds_alone"]) == ("dim", 24)
    assert [rate["error_rate"] for rate in worst["rates"]] == [1, 1, 1]
    assert not any(rate["errors"] for other in others for rate in other["rates"])
    assert "RandomConditions(&#34;dim&#34;)" in (run / "report.html").read_text()


def test_a_find_is_wrong_by_the_margin_and_one_bisection_step_milder_is_not():
    model = Planted(darkness=8)
    run = scan(model, conditions="dim")
    found = margins(model, run)
    # A step is 3/16 EV, and sRGB levels follow the light to the power of about 1/2.
    step = 8 * np.log(2) * 3 / 16 / 1.9
    assert len(found) == 24
    assert (found <= -MARGIN).all() and (found > -MARGIN - step).all()


def test_conditions_are_combined_only_where_none_is_enough_and_only_those_needed():
    model = Planted(darkness=4, grain=12)
    run = scan(model, conditions="dim,haze=0.1,noise=0.5,jpeg=0.2")
    found = gen_testing.open_run(run)
    combined = found.filter(lambda find: find.probe == "combination")
    assert len(combined) >= 12
    assert {tuple(dict(find.recipe.conditions)) for find in combined} == {("dim", "noise")}
    assert len({find.recipe.seed for find in found}) == len(found)
    assert max(dict(find.recipe.conditions).get("noise", 0) for find in found) <= 0.5
    assert (margins(model, run) <= -MARGIN).all()


def test_the_summary_orders_conditions_by_the_rates_that_it_shows(cli):
    Path("m.py").write_text("from tests.support.photos import Planted\nmodel = Planted(grain=14)")
    said = cli("scan", "--classifier", "m.py:model", "--data", "photos", "--limit", 12).stdout
    (line,) = (line for line in said.splitlines() if line.startswith("The worst conditions"))
    rates = [int(rate) for rate in re.findall(r"(\d+)% \(", line)]
    assert len(rates) == 3 and rates == sorted(rates, reverse=True) and rates[-1] > 0


def test_a_report_says_so_if_its_command_lacks_a_folder(tmp_path_factory):
    elsewhere = photos.write(tmp_path_factory.mktemp("private") / "photos")
    for data, is_shortened in (("photos", False), (elsewhere, True)):
        page = Path(scan(out=f"run-{is_shortened}", data=data, limit=3), "report.html").read_text()
        assert "--data photos" in page and "private0" not in page
        assert ("Fill in the folders" in page) == is_shortened


def test_a_donor_lends_its_colour_cast():
    run = gen_testing.open_run(scan(Planted(blueness=40), conditions="donor"))
    table = run.to_pandas()
    assert len(run) >= 6 and set(table["probe"]) == {"donor"}
    assert (table["donor_class"] != table["class"]).all()
    for find in run:
        red, _, blue = np.mean(find.image, axis=(0, 1)) / np.mean(find.source, axis=(0, 1))
        assert blue / red > 1.1


def test_rates_are_those_of_the_sample():
    config = {"scan": {"rate_photos": 9, "rate_share": 0, "rate_severities": [0.5, 1]}}
    (dim,) = scan(Planted(darkness=5), conditions="dim", config=config).runs[0]["photos"][
        "conditions"
    ]
    mild, strong = dim["rates"]
    assert (mild["photos"], mild["errors"], mild["amount"]) == (9, 0, "−1.5 EV")
    assert (strong["photos"], strong["errors"]) == (9, 9)
    units = query("run", "SELECT unit FROM photos JOIN untouched USING (file) WHERE seed < 9")
    sizes = Counter(row["unit"] for row in units).values()
    independent = 9**2 / sum(size**2 for size in sizes)
    assert strong["error_rate_interval"] == pytest.approx([0.025 ** (1 / independent), 1])


@pytest.mark.parametrize(("origin", "rejected"), [("person", 4), ("simulated", 0), ("model", 0)])
def test_only_peoples_votes_lower_the_share_of_broken_photos(origin, rejected):
    run = scan(Planted(darkness=8), conditions="dim")
    lines = [f"{row['id']},{who},none,{origin}" for row in candidates(run)[:4] for who in "ab"]
    Path("votes.csv").write_text("\n".join(["id,validator,answer,origin", *lines]))
    gen_testing.import_votes(run, file="votes.csv")
    found = gen_testing.report(run, offline=True).runs[0]["photos"]
    assert (found["with_find"], found["rejected_by_people"]) == (24 - rejected, rejected)
    page = Path(run, "report.html").read_text("utf-8")
    assert ("4 whose finds people rejected" in page) == bool(rejected)
    assert "with the most finds: dim." in page


def test_the_search_spends_far_fewer_queries_than_a_sweep():
    result = scan(conditions="default", config={"scan": {"rate_photos": 0, "rate_share": 0}})
    assert result.runs[0]["photos"]["with_find"] == 24
    assert result.renders < 24 * 16 * 5 / 5


def test_a_limit_takes_each_class_in_turn_and_a_larger_one_extends(cli):
    scan(limit=6)
    assert [row["n"] for row in query("run", "SELECT count(*) n FROM photos GROUP BY class")] == [
        2
    ] * 3
    extended = scan(limit=19, conditions=None)
    whole = scan(out="whole", limit=19, config={"search": {"block_size": 5}})
    assert candidates("run") == candidates("whole")
    assert extended.runs[0]["photos"] == whole.runs[0]["photos"]
    assert scan(limit=3).runs[0]["seeds_searched"] == 19
    assert scan(limit=1000).runs[0]["complete"]
    with pytest.raises(InputError, match=r"scan\.conditions is"):
        scan(conditions="dim")
    cli("doctor", "run")


def test_an_interrupted_scan_resumes_to_the_same_run():
    model, config = Planted(), {"search": {"block_size": 4}}

    def interrupted(images):
        if Path("run/candidates.csv").exists() and not Path("once").exists():
            Path("once").touch()
            raise KeyboardInterrupt
        return model(images)

    with pytest.raises(KeyboardInterrupt):
        scan(interrupted, config=config)
    assert not gen_testing.report("run").runs[0]["complete"]
    assert candidates(Path(scan(interrupted))) == candidates(Path(scan(model, "whole")))


def test_unreadable_and_changed_photos_are_named(cli, refused, folder):
    (folder / "cat/empty.jpg").touch()
    (folder / "cat/3.png").write_bytes((folder / "cat/3.png").read_bytes()[:2000])
    (folder / "cat/notes.txt").write_text("no photo")
    found = json.loads(cli("scan", *FLAGS, "--json").stdout)["runs"][0]
    assert [entry["file"] for entry in found["photos"]["unreadable"]] == [
        "cat/3.png",
        "cat/empty.jpg",
    ]
    assert (found["complete"], found["seeds_searched"]) == (True, 23)

    before = candidates("run")
    shutil.copy(folder / "cat/1.png", folder / "cat/0.png")
    shutil.move(folder / "coffee/0.png", folder / "coffee/new.png")
    said = refused("scan", "--out", "run", "--limit", 30)
    assert (
        "1 file gone, such as coffee/0.png; 1 file edited, such as cat/0.png; 1 file added" in said
    )
    assert candidates("run") == before
    with pytest.raises(InputError, match=r"cat/0\.png has changed or gone"):
        gen_testing.rerender("run")


def test_a_photo_that_breaks_after_the_first_checks_ends_the_scan_early(folder):
    for number in range(30):
        shutil.copy(folder / "cat/0.png", folder / f"cat/copy{number}.png")
        (folder / f"cat/cut{number}.png").write_bytes((folder / "cat/0.png").read_bytes()[:2000])
    found = scan(conditions="dim").runs[0]
    assert (found["complete"], found["seeds_searched"]) == (True, 54)
    assert len(found["photos"]["unreadable"]) == 30


def test_photos_that_are_wrong_untouched_are_listed_apart(folder):
    shutil.move(folder / "cat/0.png", folder / "coffee/<b>.png")
    found = scan().runs[0]["photos"]
    (wrong,) = found["wrong_untouched"]
    assert (wrong["file"], wrong["predicted_name"], found["read_right"]) == (
        "coffee/<b>.png",
        "cat",
        23,
    )
    assert wrong["file"] not in {row["source_file"] for row in candidates("run")}
    assert r"coffee/\u003cb\u003e.png" in Path("run/report.html").read_text()


def test_without_labels_the_models_answer_stands_in(cli, folder):
    Path("flat").mkdir()
    for file in folder.glob("*/*"):
        shutil.copy(file, f"flat/{file.parent.name}-{file.name}")
    scan(data="flat", limit=5)
    found = scan(data="flat", limit=24).runs[0]
    assert (found["photos"]["labelled"], found["class_names"]) == (False, ["0", "1", "2"])
    assert [photos.NAMES[int(row["class"])] for row in candidates("run")] == [
        row["source_file"].partition("-")[0] for row in candidates("run")
    ]
    assert "answer on each untouched photo stands in" in Path("run/report.html").read_text()
    cli("votes", "pack", "run", "--out", "pack")
    cli("export", "run", "--include", "all", "--out", "suite")


def test_a_table_a_split_and_an_archive_give_the_same_finds(folder):
    shutil.copytree(folder, "split/test")
    shutil.copytree(folder, "split/train")
    shutil.make_archive("packed", "zip", folder)
    rows = (f"{file.as_posix()};{file.parent.name}" for file in folder.glob("*/*"))
    Path("labels.csv").write_text("\n".join(["File;Label", *rows]), encoding="utf-16")
    found = [
        sorted(
            row["image"]
            for row in candidates(Path(scan(out=f"runs/{n}", data=data, conditions="dim")))
        )
        for n, data in enumerate(["photos", "split", "packed.zip", "labels.csv"])
    ]
    assert found[0] == found[1] == found[2] == found[3] != []


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_every_command_works_on_a_scan_of_images_that_are_not_square(cli, mode):
    shape = (40, 64)
    photos.write("wide", shape, mode)
    Path("m.py").write_text(f"from tests.support.photos import Planted\nmodel = Planted({shape})")
    cli("scan", "--classifier", "m.py:model", "--data", "wide", "--limit", 6, "--out", "run")
    run = gen_testing.open_run("run")
    assert {(find.image.size, find.image.mode) for find in run} == {(shape[::-1], mode)}
    assert np.array_equal(gen_testing.rerender("run").images, [find.image for find in run])
    assert ("warm" in Path("run/report.html").read_text()) == (mode == "RGB")

    cli("sample", "--run", "run", "--out", "pairs.png")
    cli("rank", "run")
    cli("explain", "run", "--limit", 1, "--mutants", 100, "--out", "why.png")
    kills.answers("run", "votes.csv", lambda row: row["class_name"])
    cli("votes", "import", "run", "votes.csv")
    assert gen_testing.report("run", tables="tables").valid == len(run)
    cli("export", "run", "--out", "suite")
    assert "0 fixed" in cli("replay", "suite", "--classifier", "m.py:model", code=1).stdout
    assert gen_testing.replay("suite", Planted(shape, darkness=0)).fixed > 0
    cli("generate", "--out", "run", "--seeds", "0-8")
    cli("doctor", "run", "--recover", "copy")
    reports = (gen_testing.report(name).runs[0]["photos"] for name in ("run", "copy"))
    assert next(reports) == next(reports)


def test_a_scan_and_its_copy_count_once_but_other_photos_do_not():
    scan(Planted(darkness=0), limit=6)
    shutil.copytree("run", "copy")
    scan(Planted(darkness=0), out="other", data=photos.write("grey", mode="L"), limit=6)
    assert gen_testing.report("run", "copy").seeds == 12
    assert gen_testing.report("run", "other").seeds == 24


@pytest.mark.parametrize("engine", [("--workers", 2), ("--ray", "local", "--workers", 1)])
@pytest.mark.usefixtures("forked_workers")
def test_workers_and_ray_give_the_same_run(cli, engine):
    cli("scan", *FLAGS[:-1], "alone")
    cli("scan", *FLAGS, *engine)
    assert candidates("run") == candidates("alone") != []
    assert query("run", "SELECT seed, is_error FROM rates") == query(
        "alone", "SELECT seed, is_error FROM rates"
    )


def test_a_users_own_condition_is_a_program(cli, refused):
    Path("mine.py").write_text(
        "def dusk(image, severity, rng):\n    return image.point(lambda v: v * (1 - severity))"
    )
    cli("scan", *FLAGS[:4], "--conditions", "mine.py:dusk=0.8,jpeg", "--limit", 3, "--out", "run")
    assert {row["conditions"].partition("=")[0] for row in candidates("run")} == {"dusk"}
    shutil.copytree("run", "theirs")
    assert "name it with --conditions" in refused("scan", *FLAGS[:2], "--out", "theirs")
    Path("mine.py").write_text("def dusk(image, severity, rng):\n    return image")
    assert "condition dusk has been changed" in refused("scan", "--out", "run", "--limit", 5)


def test_a_moved_project_finds_its_photos(cli):
    Path("old").mkdir()
    shutil.move("photos", "old")
    cli("scan", "--classifier", SPEC, "--data", "old/photos", "--limit", 3, "--out", "old/run")
    shutil.move("old", "new")
    cli("scan", "--classifier", SPEC, "--limit", 5, "--out", "new/run")
    assert len(query("new/run", "SELECT * FROM photos")) == 5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--conditions", "blur"), "Did you mean 'defocus'"),
        (("--conditions", "tilt=20"), "severity from 0 to 1"),
        (("--limit", 0), "from 1 to"),
        (("--preprocess", "imagnet"), "Did you mean 'imagenet'"),
        (("--out", "photos/run"), "among the images"),
        (("--data", "nowhere"), "does not exist"),
        (("--probe", "guided"), "fit it: random, severity"),
        (("--preprocess", "inception"), "preflight failed"),
    ],
)
def test_bad_input_is_refused_before_a_run_exists(refused, flags, message):
    assert message in refused("scan", *FLAGS, *flags)
    assert not Path("run").exists() and not Path("photos/run").exists()


def test_a_run_of_generate_is_not_scanned_into(refused, digits_run):
    assert "is a run of `generate`" in refused("scan", *FLAGS[:-1], digits_run)


def test_photos_on_their_side_are_turned_upright(folder):
    for file in list(folder.glob("*/*")):
        exif = Image.Exif()
        exif[274] = 6
        Image.open(file).rotate(90).save(file, exif=exif)
    assert scan(conditions="dim").runs[0]["photos"]["read_right"] == 24


def test_the_guessed_preprocessing_can_be_confirmed_in_the_same_run():
    scan(limit=2)
    assert scan(limit=3, preprocess="0-1").runs[0]["seeds_searched"] == 3


def test_a_suite_of_one_class_has_controls_of_the_others():
    gen_testing.export(scan(classes="cat"), out="suite", include="all")
    assert {row["class_name"] for row in candidates("run")} == {"cat"}
    constant = gen_testing.replay("suite", lambda x: torch.tensor([-9.0, 9, -9]).expand(len(x), 3))
    assert constant.control_accuracy < 0.5
    assert not constant.controls["ok"]


def test_a_condition_with_its_own_randomness_is_refused():
    def speckle(image, severity, rng):
        return Image.effect_noise(image.size, 50)

    with pytest.raises(InputError, match="another image each time"):
        scan(conditions=speckle)
