"""A report over runs that overlap."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import gen_testing
from gen_testing.reports.counts import count_runs
from gen_testing.reports.model import summarize
from gen_testing.reports.verdicts import collect_verdicts
from gen_testing.runs.database import open_stores
from gen_testing.utils.ranges import Ranges
from gen_testing.validation.annotations import open_annotations
from gen_testing.validation.study_setup import prepare_judging
from tests.suites.test_suites import vote
from tests.support import kills, planted
from tests.support.helpers import candidates, query, snapshot

TOTALS = "seeds", "accepted", "salvaged", "renders", "flips", "candidates", "validated", "valid"


def totals(*runs):
    found = gen_testing.report(*runs, out="page.html", offline=True)
    return {key: found[key] for key in (*TOTALS, "seeds_per_valid")}


def test_overlapping_runs_count_as_the_one_run_that_holds_them_all(cli, config):
    parts = {"a": ("0-6", "0-2"), "b": ("3-9", "0-2"), "c": ("5-9", "0"), "whole": ("0-9", "0-2")}
    for name, (seeds, classes) in parts.items():
        gen_testing.generate(name, config=config, seeds=seeds, classes=classes)
        kills.answers(name, "votes.csv", lambda row: row["class"])
        gen_testing.import_votes(name, file="votes.csv")
    before = snapshot("b")
    assert totals("a", "b", "c") == totals("c", "b", "a") == totals("whole")
    said = cli("report", "a", "b", "c").stdout
    assert "another run has the same: 24 seeds over all arms" in said
    assert "all repeated" in said
    assert "from 9 further seeds" in said
    assert "from 60 seeds, counted once per arm" in said
    assert "Unfinished" not in said
    assert "another run has the same" in Path("a/comparison.html").read_text("utf-8")
    assert snapshot("b") == before


def test_a_copy_adds_nothing(refereed):
    shutil.copytree(
        gen_testing.generate("a", config=refereed, probes="guided,frontier", seeds="0-3"), "b"
    )
    one, both = gen_testing.report("a"), gen_testing.report("a", "b")
    for key in (*TOTALS, "nudges", "seconds", "estimated_valid"):
        assert both[key] == pytest.approx(one[key])
    assert both["repeated_seeds"] == one["seeds"]


def test_seeds_that_found_something_else_count_again(digits_run):
    """Guided seeds learn from the others of their block."""
    runs = digits_run, gen_testing.generate("b", probes="guided", seeds="1-2", stress=0, quiet=True)
    ids = {row["id"] for run in runs for row in candidates(run)}
    assert totals(*runs)["candidates"] == len(ids) > len(candidates(digits_run))


def test_runs_that_compare_settings_keep_their_seeds(config):
    for name, least in {"a": 0.8, "b": 0.95}.items():
        strict = {"base": str(config), "probe": {"first_flip": {"min_ssim": least}}}
        gen_testing.generate(name, config=strict, probes="first-flip")
    assert totals("a", "b")["seeds"] == 72


@given(*[st.sets(st.integers(0, 30), min_size=1)] * 2)
def test_ranges_intersect_as_sets_do(a, b):
    assert list(Ranges.parse(a) & Ranges.parse(b)) == sorted(a & b)


def judge_sample(run, size, answer):
    with open_annotations([run]) as annotations:
        prepare_judging(annotations, None, size)
    drawn = {row["id"] for row in query(run, "SELECT id FROM sample")}
    vote(run, {row["id"]: answer(row) for row in candidates(run) if row["id"] in drawn})


def mixed_answers(row):
    return [row["class"], "none" if int(row["seed"]) % 3 == 0 else row["class"]]


def figures_in_fixed_order(*runs):
    """Only the order of rows may follow that of the runs."""
    with open_stores(runs) as stores:
        counted = count_runs(stores)
        found = summarize(counted, collect_verdicts(counted, None)).figures.model_dump()
    labels = [arm["label"] for arm in found["arms"]]
    for pair in found["comparisons"]:
        first, second = labels[pair["first"]], labels[pair["second"]]
        low, high = pair["interval"]
        if first > second:
            pair |= {"difference": -pair["difference"], "interval": [-high, -low]}
        pair["first"], pair["second"] = sorted((first, second))
    keys = "label", "run", "by", "group", "probe", "first", "second"
    for part in ("arms", "runs", "breakdown", "comparisons"):
        found[part].sort(key=lambda row: [str(row.get(key)) for key in keys])
    return json.loads(json.dumps(found), parse_float=lambda text: round(float(text), 6))


def test_an_unjudged_copy_does_not_hide_a_sample(config):
    shutil.copytree(planted.distinct_run("sampled", config), "copy")
    judge_sample("sampled", 6, lambda row: [row["class"]] * 2)
    for runs in (["sampled"], ["copy", "sampled"], ["sampled", "copy"]):
        found = figures_in_fixed_order(*runs)
        assert (found["basis"], found["seeds_per_valid"]) == ("sample", 1.5)


def test_a_report_does_not_depend_on_the_order_of_its_runs(refereed):
    flags = {"config": refereed, "probes": "first-flip", "screen": "none", "quiet": True}
    for name, seeds, psi in (("a", "0-7", 0.7), ("b", "4-11", 0.7), ("c", "0-7", 0.3)):
        gen_testing.generate(name, seeds=seeds, psi=psi, schedules="fixed", **flags)
    shutil.copytree("a", "0-copy")
    for name, size in (("a", 5), ("b", 9), ("c", 7)):
        judge_sample(name, size, mixed_answers)

    @settings(max_examples=6)
    @given(st.lists(st.sampled_from(["0-copy", "a", "b", "c"]), min_size=2, unique=True))
    @example(["c", "b", "a", "0-copy"])
    def check(runs):
        assert figures_in_fixed_order(*runs) == figures_in_fixed_order(*sorted(runs))

    check()
    everything = figures_in_fixed_order("0-copy", "a", "b", "c")
    assert all(everything[key] for key in ("repeated_seeds", "comparisons", "assisted_valid"))
