"""How often a piped command prints, on a clock that the test moves."""

import re
import time
from itertools import pairwise
from types import SimpleNamespace

import pytest

from gen_testing.utils import progress


@pytest.fixture
def wait(monkeypatch):
    """A function that lets some seconds pass, within a command."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(progress, "MIN_PAUSE_SECONDS", 4)
    with progress.reporting() as reporter:

        def wait(seconds):
            for _ in range(seconds):
                clock.now += 1
                reporter.print_if_due()

        yield wait


def list_times(lines):
    stamps = (re.match(r"\[(\d+):(\d\d):(\d\d)\] ", line).groups() for line in lines)
    return [int(hours) * 3600 + int(minutes) * 60 + int(rest) for hours, minutes, rest in stamps]


@pytest.mark.parametrize(("seconds", "most"), [(3, 0), (30, 6), (300, 13), (3600, 22)])
def test_lines_grow_rarer_and_end_with_the_total(wait, capsys, seconds, most):
    with progress.progress("photos", seconds) as show:
        for done in range(1, seconds + 1):
            wait(1)
            show(done, f"finds: {2 * done}")
    lines = capsys.readouterr().err.splitlines()
    assert most // 2 <= len(lines) <= most
    if lines:
        pauses = [later - earlier for earlier, later in pairwise([0, *list_times(lines[:-1])])]
        assert pauses == sorted(pauses)
        assert max(pauses) < 600
        assert lines[0].startswith(f"[0:00:04] 3/{seconds:,} photos, about ")
        assert lines[-1].endswith(f"] {seconds:,}/{seconds:,} photos; finds: {2 * seconds}")


def test_the_time_left_leaves_out_the_start(wait, capsys):
    with progress.progress("images", 100) as show:
        wait(10)
        for done in range(1, 4):
            show(done * 10, "")
            wait(2)
    assert "] 30/100 images, about 0:00:14 left\n" in capsys.readouterr().err


def test_many_short_stages_share_one_pace(wait, capsys):
    for stage in range(150):
        progress.set_activity(f"loading model {stage}")
        wait(1)
        with progress.progress("photos", 2) as show:
            show(1, "untouched")
            wait(1)
            show(2, "untouched")
    assert 10 <= len(capsys.readouterr().err.splitlines()) <= 26


def test_a_line_without_news_is_rare(wait, capsys):
    progress.set_activity("fitting\x1b the referee")
    wait(40)
    progress.set_activity("choosing examples")
    wait(1)
    assert capsys.readouterr().err.splitlines() == [
        r"[0:00:04] Fitting\x1b the referee",
        r"[0:00:20] Fitting\x1b the referee",
        "[0:00:41] Choosing examples",
    ]


def test_a_server_that_waits_is_silent(wait, capsys):
    with progress.paused():
        wait(1000)
    wait(1)
    assert capsys.readouterr().err == ""


def test_work_that_never_reports_is_still_heard_of(monkeypatch, capsys):
    monkeypatch.setattr(progress, "MIN_PAUSE_SECONDS", 0.005)
    said = ""
    deadline = time.monotonic() + 60
    with progress.progress("seeds", 300):
        while "] 0/300 seeds\n" not in said and time.monotonic() < deadline:
            time.sleep(0.01)
            said += capsys.readouterr().err
    assert "] 0/300 seeds\n" in said
