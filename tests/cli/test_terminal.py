"""What every command says about every kind of scan, and the flags that a kind of run refuses."""

import re
import shutil
from pathlib import Path

import pytest

import gen_testing
from gen_testing.cli import main
from tests.support import field, kills, photos
from tests.support.helpers import query, snapshot

GENERATOR_WORDS = re.compile(
    r"\b(seeds?|arms?|generat\w+|stress|psi|ψ|truncation|adaptive|guided)\b", re.IGNORECASE
)
PLANTED = "tests.support.photos:classifier"


@pytest.fixture(scope="module")
def planted_scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    data = photos.write(folder / "photos")
    flags = {"conditions": "dim", "limit": 6, "referee": "none", "quiet": True}
    gen_testing.scan(PLANTED, data, out=folder / "labelled", **flags)
    gen_testing.scan(PLANTED, data, out=folder / "unlabelled", unlabelled=True, **flags)
    return folder


@pytest.fixture(params=["labelled", "unlabelled", "_field_run", "_unrefereed_run"])
def scan(request):
    """Each kind of scan, as the folder `run`."""
    if request.param.endswith("_run"):
        source = request.getfixturevalue(request.param)
    else:
        source = request.getfixturevalue("planted_scans") / request.param
    return shutil.copytree(source, Path("run"))


def test_no_command_speaks_of_a_generator_or_prints_a_dict_for_a_scan(cli, scan, talkative):
    model = "--classifier", gen_testing.open_run(scan).settings.classifier.file
    said = []

    def say(*arguments):
        said.extend(cli(*arguments, code=None).output.splitlines())

    shutil.copytree(scan, "copy")
    say("scan", "--out", scan, *model, "--limit", 8)
    say("report", scan, "copy")
    say("export", scan, "--out", "suite", "--include", "estimated")
    say("export", scan, "--out", "suite", "--include", "all")
    say("export", scan, "--out", "training", "--for-training")
    say("replay", "suite", *model)
    say("rank", scan, *model)
    say("explain", scan, *model, "--limit", 1, "--mutants", 20)
    say("sample", "--run", scan, "--out", "pairs.png")
    say("votes", "pack", scan, "--out", "pack")
    kills.answers(scan, "answers.csv", lambda row: row["class_name"])
    say("votes", "import", scan, "answers.csv")
    say("report", scan, "--tables", "tables")
    query("copy", "DELETE FROM blocks WHERE block = (SELECT max(block) FROM blocks)")
    say("doctor", "copy", "--recover", "recovered")
    say("report", "recovered")

    assert len(said) > 40
    assert [line for line in said if GENERATOR_WORDS.search(line)] == []
    assert [line for line in said if re.search(r"""\{['"]|None|\bnan\b""", line)] == []


def test_the_parts_of_a_scans_result_print_as_sentences(field_run):
    result = gen_testing.scan(out=field_run, classifier="tests.support.field:by_ground", quiet=True)
    assert str(result.field).startswith("On 90 field photos it is about 80% right")
    assert "in the snow" in str(result.field)
    reported = str(gen_testing.report(result, offline=True))
    assert set(str(result.field).splitlines()) < set(reported.splitlines())


def test_a_scan_prints_its_findings_then_its_doubts_then_one_command_to_mend_the_model(cli):
    for file in list(field.write_field("flat", count=10).iterdir()):
        folder = Path("field", field.NAMES[field.true_class(file)])
        folder.mkdir(parents=True, exist_ok=True)
        shutil.move(file, folder)
    data = field.write_labelled(count=20)
    for file in ("photos/plum/empty.png", "field/plum/broken.png"):
        Path(file).write_text("no image")
    flags = "--field", "field", "--conditions", "dim,haze", "--referee", "none", *field.FLAGS
    said = cli("scan", "--classifier", "tests.support.field:by_ground", "--data", data, *flags)
    findings, doubts, steps = said.stdout.split("\n\n")
    assert findings.startswith("On 30 field photos it is 80% right (")
    assert "The worst conditions" in findings and "it has a find" in findings
    assert all(text in doubts for text in ("No referee", "empty.png", "broken.png"))
    assert "--for-training" in steps and "gen-testing compare" not in steps
    assert len(said.stdout.splitlines()) <= 17


GENERATOR_FLAGS = {
    "--generator": "bundled:mnist-generator.safetensors",
    "--schedule": "adaptive",
    "--psi": 0.5,
    "--cutoff": 1,
    "--centre": "global",
    "--target-class": 1,
    "--stress": 100,
}


def test_every_flag_of_generate_is_one_of_scan_too_or_is_refused_on_a_scan(refused, scan):
    generate, shared = (
        {option.opts[0] for option in main.commands[name].params} for name in ("generate", "scan")
    )
    assert generate - shared == {*GENERATOR_FLAGS, "--seeds", "--target", "--screen"}
    before = snapshot(scan)
    for flag, value in GENERATOR_FLAGS.items():
        message = refused("generate", "--out", scan, flag, value)
        assert message.startswith(f"{flag} does not apply to run")
        assert message.endswith("gen-testing scan --out run\n")
    assert snapshot(scan) == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("scan --field field --conditions dim", "For --conditions, pass --data too"),
        ("scan --field field --probe severity", "For other probes, pass --data too"),
        ("scan --field field --classes 0", "Leave out --classes"),
        ("scan --field field --referee none --words snow", "need the text referee"),
        ("scan --field field --referee none --describe plum=blue", "need the text referee"),
        ("scan --data field --words snow", "need field photos"),
        ("scan --data field --describe plum=blue", "is for the text referee"),
    ],
)
def test_a_flag_that_a_new_run_has_no_use_for_is_refused(refused, flags, cause):
    field.write_field(count=2)
    model = "--classifier", "tests.support.field:by_ground"
    assert cause in refused(*flags.split(), *model, "--out", "run")
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("flags", "last"),
    [
        (("--seeds", "0-39"), "120/120 seeds; candidates: 80"),
        (("--target", 80), "80/80 candidates; seeds: 120 of 3,000"),
    ],
)
def test_progress_counts_toward_what_ends_the_search(cli, config, talkative, flags, last):
    said = cli("generate", "--config", config, "--probe", "first-flip", *flags).stderr
    assert last in said.splitlines()[-1]
