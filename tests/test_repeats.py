"""A report over runs that overlap."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gen_testing
from gen_testing.ranges import Ranges
from tests import kills
from tests.helpers import candidates, snapshot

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
    assert "an earlier run has the same: 24 seeds over all arms" in said
    assert "all repeated" in said
    assert "from 9 further seeds" in said
    assert "from 60 seeds, counted once per arm" in said
    assert "Unfinished" not in said
    assert "an earlier run has the same" in Path("a/comparison.html").read_text("utf-8")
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
    runs = digits_run, gen_testing.generate("b", probes="guided", seeds="1-2", quiet=True)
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
