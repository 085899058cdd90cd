import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import gen_testing
from tests.suites.test_suites import vote
from tests.support import planted
from tests.support.helpers import candidates, query

HOSTILE = ["=1+1", "<script>document.title='ran'</script>", 'a,"b" [red]$\\frac$ {{7*7}} é']


@pytest.fixture
def run(config):
    flags = {
        "probes": "first-flip,style-mix,random",
        "schedules": "fixed,adaptive",
        "psi": [1, 0.6],
    }
    named = {"base": str(config), "data": {"class_names": HOSTILE}}
    return gen_testing.generate("my run <b>#?", config=named, seeds="0-3", **flags)


def past_an_edge(psi):
    levels = [planted.level(label, n, psi) for label in (0, 2) for n in range(4)]
    return sum(planted.DARK_EDGE < level < planted.BRIGHT_EDGE for level in levels)


def test_the_json_counts_what_the_run_holds(cli, run):
    figures = json.loads(cli("report", run, "--json").stdout)
    assert figures["seeds"] == 12 * 7  # once per arm, and first-flip at ψ = 1 is no arm to count
    assert figures["candidates"] == len(candidates(run))
    assert figures["flips"] == len(query(run, "SELECT id FROM flips")) > figures["candidates"]
    assert figures["renders"] == sum(t["renders"] for t in query(run, "SELECT * FROM trials"))
    for part in (figures, *figures["arms"]):
        assert part["validated"] == 0
        for key in ("valid", "seeds_per_valid", "cohen_kappa", "krippendorff_alpha"):
            assert part[key] is None
        assert part["flips"] == part["candidates"] + part["failed_ssim"] + part["failed_l2"]

    arm = next(arm for arm in figures["arms"] if arm["name"] == "first-flip/adaptive")
    assert [arm[key] for key in ("seeds", "accepted", "candidates")] == [12, 12, 8]
    assert arm["salvaged"] == sum(planted.level(2, n) > planted.GLARE for n in range(4)) > 0
    assert arm["seeds_per_candidate"] == 1.5
    assert arm["seeds_by_min_ssim"]["0.8"] == 8
    by_rung = {rung["psi"]: rung["candidates"] for rung in arm["ladder"]}
    assert (by_rung[1], by_rung[0.8], by_rung[0.5]) == (0, past_an_edge(0.8), 8)


def test_the_summary_ends_with_the_next_step_and_claims_no_faults(cli, run):
    summary = cli("report", run).stdout
    assert summary.splitlines()[-1].endswith(f"gen-testing annotate '{run}'")
    page = re.sub(r"base64,[^\"]*", "", (run / "report.html").read_text())
    assert not re.search(r"\d faults?\b", summary + page)
    assert "<b>0</b> confirmed by people" in page


def test_the_suggested_commands_work(cli, config):
    flags = "--config", config, "--probe", "first-flip", "--classes", 1, "--out", "it's empty"
    to_report = cli("generate", *flags).stdout.splitlines()[-1].partition("gen-testing ")[2]
    to_search = cli(*shlex.split(to_report)).stdout.splitlines()[-1].partition("gen-testing ")[2]
    assert "none in 24 seeds" in cli(*shlex.split(to_search)).stdout


def test_a_report_needs_neither_the_models_nor_the_derived_files(config):
    shutil.copytree(config.parent, "models")
    gen_testing.generate("run", config="models/planted.toml", probes="first-flip")
    Path("copy").mkdir()
    shutil.copy("run/run.db", "copy")
    shutil.rmtree("models")
    assert gen_testing.report("copy", offline=True)["candidates"] == 24
    assert candidates("copy") == candidates("run")
    assert len(list(Path("copy/candidates").iterdir())) == 24


def test_several_runs_share_a_page_and_leave_their_own_alone(config, run):
    other = gen_testing.generate("other", config=config, probes="random")
    figures = gen_testing.report(run, other, Path("other").absolute(), offline=True)
    assert figures["seeds"] == 12 * 7 + 36
    assert [arm["run"] for arm in figures["arms"]] == [str(run)] * 8 + ["other"]
    assert [path.name for path in Path().glob("*/*.html")] == ["comparison.html"]


def test_class_names_stay_text_in_the_csv(run):
    assert {row["class_name"] for row in candidates(run)} == {"'=1+1", HOSTILE[2]}


def test_what_is_no_run_or_no_page_is_refused(refused, run):
    assert "is not a run" in refused("report", "nowhere")
    assert "must end in .html" in refused("report", run, "--out", run / "run.db")


def test_schedules_are_compared_within_a_probe_and_without_the_control(config):
    flags = {"schedules": "fixed,adaptive", "psi": [0.7, 0.3], "seeds": "0-3", "quiet": True}
    run = gen_testing.generate("run", config=config, probes="first-flip,style-mix,random", **flags)
    vote(run, {row["id"]: [row["class"]] * 2 for row in candidates(run)})
    figures = gen_testing.report(run, offline=True)
    for by, groups in (("schedule", ("fixed", "adaptive")), ("psi", (0.7, 0.3))):
        cells = [cell for cell in figures["breakdown"] if cell["by"] == by]
        wanted = [(probe, group) for probe in ("first-flip", "style-mix") for group in groups]
        for cell, (probe, group) in zip(cells, wanted, strict=True):
            arms = [a for a in figures["arms"] if (a["probe"], a[by]) == (probe, group)]
            assert (cell["probe"], str(group) in cell["group"]) == (probe, True)
            for key in ("seeds", "valid"):
                assert cell[key] == sum(arm[key] for arm in arms)
    assert "By schedule, within each probe" in (run / "report.html").read_text("utf-8")


def test_a_run_with_votes_and_no_blocks_is_reported(cli, config):
    run = gen_testing.generate("run", config=config, probes="first-flip", seeds="0-1", quiet=True)
    vote(run, {candidates(run)[0]["id"]: "00"})
    for table in ("flips", "trials", "timings", "blocks"):
        query(run, f"DELETE FROM {table}")
    assert "0 faults among 0 judged" in cli("report", run, "--tables", "tables").stdout
