"""`doctor RUN`, and what every command makes of a damaged record."""

import json
import random
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import gen_testing
from gen_testing.cli import main
from tests.conftest import ROOT
from tests.support import kills, photos, planted
from tests.support.helpers import candidates, query, snapshot

PAGE_BYTES = 4096


@pytest.fixture(scope="module")
def judged(refereed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("judged")
    run = planted.distinct_run(folder / "run", refereed, seeds="0-39")
    kills.answers(run, folder / "votes.csv", lambda row: row["class"])
    gen_testing.import_votes(run, file=folder / "votes.csv")
    return run


@pytest.fixture
def run(judged):
    return shutil.copytree(judged, Path("run"))


def test_it_rebuilds_what_derives_from_the_record(cli, run):
    before = snapshot(run)
    first, second = sorted(run.glob("candidates/*.png"))[:2]
    first.unlink()
    second.write_bytes(b"cut short")
    (run / "candidates.csv").write_text("id\n")
    (run / ".candidates.csv.999999999.partial").touch()
    found = json.loads(cli("doctor", run, "--json").stdout)
    assert (found["files_rebuilt"], found["candidates"], found["warnings"]) == (3, 80, [])
    after = snapshot(run)
    assert b"<b>80</b>candidates" in after.pop(Path("report.html"))
    assert after == before


def test_it_tells_of_changed_models_and_unreadable_analyses(cli, config):
    shutil.copytree(config.parent, "models")
    run = gen_testing.generate("run", config="models/planted.toml", probes="random")
    Path("models/generator.safetensors").unlink()
    Path("models/classifier.onnx").write_bytes(b"another")
    (run / "analysis/rank").mkdir(parents=True)
    (run / "analysis/rank/result.json").write_text("{")
    said = cli("doctor", run).stdout
    assert "generator.safetensors, does not exist here" in said
    assert "classifier.onnx, has changed" in said
    assert "result.json is damaged" in said


@pytest.mark.parametrize("version", [1, 2])
def test_stored_runs_are_sound_and_recover_whole(cli, version):
    Path("run").mkdir()
    shutil.copy(ROOT / f"tests/stored/v{version}/run.db", "run")
    assert f"is sound, in format {version}" in cli("doctor", "run").stdout
    assert "lost" not in cli("doctor", "run", "--recover", "new").stdout
    assert candidates("new") == candidates("run")
    for table in ("votes", "sample", "trials", "meta"):
        assert query("new", f"SELECT * FROM {table}") == query("run", f"SELECT * FROM {table}")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("DELETE FROM trials WHERE seed = 5 AND class = 1", "block 1 is incomplete"),
        ("UPDATE flips SET recipe = replace(recipe, 'psi', 'phi') WHERE seed = 9", "block 2"),
        (
            "UPDATE images SET png = (SELECT png FROM images LIMIT 1) WHERE rowid = 99",
            "has changed",
        ),
        ("DELETE FROM images WHERE rowid = 99", "refers to one that is missing"),
        ("UPDATE votes SET answer = 7 WHERE vote = 3", "a vote cannot be read"),
        ("UPDATE scores SET score = 'high' WHERE class = 0", "a score cannot be read"),
    ],
)
def test_it_finds_rows_that_sqlite_takes_for_sound(refused, run, change, cause):
    query(run, change)
    assert cause in refused("doctor", run)


def test_of_several_runs_the_damaged_one_is_named(refused, run):
    shutil.copytree(run, "sound")
    query(run, "UPDATE flips SET recipe = '{' WHERE seed = 9")
    assert "run/run.db is damaged" in refused("report", run, "sound")


def test_a_recovered_run_is_searched_back_to_what_it_was_with_its_votes(cli, refused, judged, run):
    content = bytearray((run / "run.db").read_bytes())
    png = query(run, "SELECT png FROM images JOIN flips USING (image) WHERE seed = 30")[0]["png"]
    page = content.index(png) // PAGE_BYTES * PAGE_BYTES
    content[page : page + PAGE_BYTES] = bytes(PAGE_BYTES)
    (run / "run.db").write_bytes(content)
    for command in (("doctor", run), ("generate", "--out", run)):
        assert "--recover" in refused(*command)
    said = cli("doctor", run, "--recover", "new").stdout
    assert "A part of the search is lost" in said
    assert "Next: gen-testing generate --out new" in said
    assert 40 <= len(candidates("new")) < 80
    assert (run / "run.db").read_bytes() == content
    cli("generate", "--out", "new")
    assert kills.contents("new").items() >= kills.contents(judged).items()
    assert "holds a run already" in refused("doctor", run, "--recover", "new")


def test_a_recovery_keeps_nothing_of_a_lost_vote_and_tells_of_lost_facts(cli, run):
    query(run, "INSERT INTO served SELECT max(vote), 'score' FROM votes")
    query(run, "UPDATE votes SET answer = 7 WHERE vote IN (SELECT vote FROM served)")
    query(run, "UPDATE meta SET value = '{' WHERE key = 'versions'")
    said = cli("doctor", run, "--recover", "new").stdout
    assert "Votes are lost" in said
    assert "the software versions" in said
    assert query("new", "SELECT * FROM served") == []
    assert Path("new/report.html").exists()


def test_votes_are_recovered_without_any_block_and_count_again_later(cli, run):
    query(run, "DELETE FROM timings")
    assert "0 of 120 are searched" in cli("doctor", run, "--recover", "new").stdout
    cli("generate", "--out", "new")
    assert gen_testing.report("new")["valid"] == 80


def test_an_emptied_record_is_called_so(refused, run):
    (run / "run.db").write_bytes(b"")
    assert "is empty. Restore it" in refused("doctor", run)


def test_an_error_in_a_report_on_overlapping_runs_is_not_put_down_to_damage(run, monkeypatch):
    monkeypatch.setattr("gen_testing.commands.report.collect_verdicts", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        gen_testing.report(run, shutil.copytree(run, "copy"))


def damage(content, rng):
    data, kind = bytearray(content), rng.randrange(4)
    at = rng.randrange(len(data))
    if kind == 0:
        return data[:at]
    if kind == 1:
        at -= at % PAGE_BYTES
        data[at : at + PAGE_BYTES] = rng.choice((bytes, rng.randbytes))(PAGE_BYTES)
    for _ in range((0, 0, 3, 30)[kind]):
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    return data


@pytest.mark.parametrize("seed", range(10))
def test_any_damage_ends_in_a_message_and_any_recovery_is_sound(judged, run, seed, monkeypatch):
    for chart in ("plot_yield", "plot_diversity"):  # they take the longest
        monkeypatch.setattr(f"gen_testing.reports.charts.{chart}", lambda *_: None)
    (run / "run.db").write_bytes(damage((judged / "run.db").read_bytes(), random.Random(seed)))
    for command in (
        "report run",
        "export run --out suite",
        "votes export run votes.csv",
        "doctor run --recover new",
    ):
        result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
        assert result.exit_code in (0, 2)
    if result.exit_code:
        assert re.search("Nothing can be recovered|not written by|is empty", result.stderr)
    else:
        assert {row["id"] for row in candidates("new")} <= {row["id"] for row in candidates(judged)}


def test_it_checks_a_scan(cli, refused):
    model = "--classifier", "tests.support.photos:classifier"
    folder = photos.write()
    said = cli("doctor", *model, "--data", folder).stdout
    assert "photos: 3 classes, 48×48" in said
    assert "Nothing stands in the way of `gen-testing scan`." in said
    checked = json.loads(cli("doctor", *model, "--data", folder, "--json").stdout)
    assert checked["preflight"]["real_accuracy"] == 1
    assert "there are no labels" in cli("doctor", *model, "--data", folder, "--unlabelled").stdout
    unrefereed = cli("doctor", *model, "--data", folder, "--referee", "none").stdout
    assert "Referee    none" in unrefereed
    assert "Warning" not in unrefereed
    assert "No photos are named" in refused("doctor", *model, "--scan")
    assert not Path("runs").exists()

    mislabelled = photos.write("mislabelled", names=photos.NAMES[1:] + photos.NAMES[:1])
    stated = (
        *model,
        "--data",
        mislabelled,
        "--preprocess",
        "0-1",
        "--labels",
        ",".join(photos.NAMES),
    )
    assert "preflight failed" in refused("scan", *stated)
    assert "preflight failed" in cli("doctor", *stated, code=2).stderr
