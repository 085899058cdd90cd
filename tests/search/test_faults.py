"""What goes wrong overnight ends in a clear message, with everything committed still readable."""

import ctypes
import os
import shutil
import signal
import sqlite3
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

import gen_testing
from gen_testing.runs import database
from gen_testing.utils import watchdog
from gen_testing.utils.locking import lock_folder
from tests.support import forks, kills, planted
from tests.support.helpers import candidates, query, snapshot

COMMANDS = {
    "generate": ("generate", "--out", "run", "--seeds", "0-59"),
    "import": ("votes", "import", "run", "votes.csv"),
    "export": ("export", "run", "--out", "run/suite", "--include", "all"),
    "report": ("report", "run"),
    "pack": ("votes", "pack", "run", "--out", "run/pack"),
    "annotate": ("annotate", "run", "--port", 0),
}


@pytest.mark.parametrize(
    "scenario",
    [kills.generate_anew, kills.train_classifier, kills.votes_import, kills.export, kills.panel],
    ids=lambda scenario: scenario.__name__,
)
def test_a_killed_command_goes_on_to_the_same_result(config, scenario):
    kills.kill(scenario, config, ".", 1 if scenario is kills.panel else 2)


@pytest.fixture
def run(config):
    planted.distinct_run("run", config)
    kills.answers("run", "votes.csv", lambda row: row["class"])
    return Path("run")


def _without_privileges(*arguments):
    """Root would write into a read-only folder."""
    if os.geteuid() == 0:
        header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, nothing) == 0
    forks.command(*arguments)


def ending(function, *arguments):
    (process := forks.fork(function, *arguments, log="log")).join(60)
    process.kill()
    said = Path("log").read_text()
    assert "Traceback" not in said
    return process.exitcode, said


@contextmanager
def read_only(folder):
    paths = [folder, *folder.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    yield
    for path in paths:
        path.chmod(0o755)


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("obstacle", ["full", "read-only"])
def test_a_disk_that_takes_nothing_is_named(cli, run, obstacle, name):
    before = kills.contents(run)
    if obstacle == "full":
        code, said = ending(forks.command_with_file_limit, 1000, *COMMANDS[name])  # for the message
    else:
        with read_only(run):
            code, said = ending(_without_privileges, *COMMANDS[name])
    assert (code, said.count("Error: Cannot write to run")) == (2, 1)
    assert before.items() <= kills.contents(run).items()
    if name != "annotate":
        cli(*COMMANDS[name])


def test_a_read_only_run_is_ranked_and_explained_into_another_place(run):
    before = snapshot(run)
    with read_only(run):
        for command in (
            ("rank", "run", "--out", "order.csv"),
            ("explain", "run", "--limit", "1", "--mutants", "50", "--out", "why.png"),
        ):
            code, said = ending(_without_privileges, *command)
            assert code == 0, said
            assert "its report will not show this result" in said
            assert Path(command[-1]).stat().st_size > 100
        code, said = ending(_without_privileges, "rank", "run")
    assert (code, "--out" in said) == (2, True)
    assert snapshot(run) == before


def test_a_read_only_run_is_still_reported_exported_and_checked(run):
    with read_only(run):
        for command in (
            ("report", "run", "--out", "page.html"),
            ("export", "run", "--out", "suite", "--include", "all"),
            ("doctor", "run"),
        ):
            code, said = ending(_without_privileges, *command)
            assert code == 0, said
    assert "is sound" in said
    assert "not rebuilt" in said


def test_a_second_command_is_kept_out_of_a_suite_and_leaves_a_search_its_files(cli, refused, run):
    with lock_folder(Path("suite"), "export"):
        assert "Another `export`" in refused("export", run, "--out", "suite", "--include", "all")
    (run / "candidates.csv").unlink()
    with lock_folder(run, "generate"):
        assert "Another `generate`" in cli("doctor", run).stdout
        cli(*COMMANDS["import"])
    assert not (run / "candidates.csv").exists()


def test_a_record_that_stays_locked_is_named(refused, run, monkeypatch):
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0.05)
    with closing(sqlite3.connect(run / "run.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        for command in (COMMANDS["import"], ("doctor", run), ("doctor", run, "--recover", "new")):
            assert "stays locked" in refused(*command)


def test_an_export_that_was_killed_before_its_last_step_leaves_no_rejected_image(run):
    gen_testing.export(run, out="suite", include="all")
    shutil.copytree("suite", "earlier")
    kills.answers(run, "votes.csv", lambda row: "none" if row["seed"] == "0" else row["class"])
    gen_testing.import_votes(run, file="votes.csv")
    gen_testing.export(run, out="suite")
    wanted = snapshot("suite")
    shutil.copytree("earlier", "suite", dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.json"))
    assert snapshot("suite") != wanted
    gen_testing.export(run, out="suite")
    assert snapshot("suite") == wanted


def test_an_import_that_was_killed_between_two_runs_is_completed(config):
    Path("cut").mkdir()
    kills.votes_import(Path("cut"), config)
    shutil.copytree("cut", "whole")
    gen_testing.import_votes("whole/a", "whole/b", file="cut/votes.csv")
    shutil.copy("whole/b/run.db", "cut/b")
    gen_testing.import_votes("cut/a", "cut/b", file="cut/votes.csv")
    assert kills.contents("cut") == kills.contents("whole")


MISBEHAVING = """
import ctypes, sys, time, torch
from pathlib import Path
from tests.support import planted

class Model(planted.Classifier):
    calls = 0

    def forward(self, images):
        self.calls += Path("run/run.db").exists()
        if self.calls > 15 and Path("armed").exists():
            {}
        return super().forward(images)
"""
FAULTS = {
    "raises": ("raise KeyError('lost')", "(KeyError: 'lost', at model.py:12). It had answered"),
    "exits": ("sys.exit(0)", "failed on images"),
    "memory": ("torch.empty(2**60, dtype=torch.uint8)", "ran out of memory"),
    "sleeps": ("time.sleep(1000)", "gave no answer within 1 s"),
    "deadlocks": (
        "lock, c = ctypes.create_string_buffer(64), ctypes.CDLL(None); "
        "c.pthread_mutex_lock(lock); c.pthread_mutex_lock(lock)",
        "gave no answer within 1 s",
    ),
}


@pytest.mark.parametrize(("fault", "message"), FAULTS.values(), ids=FAULTS)
def test_a_classifier_that_misbehaves_midway_loses_nothing(cli, config, fault, message):
    Path("model.py").write_text(MISBEHAVING.format(fault))
    Path("armed").touch()
    flags = "--config", config, "--classifier", "model.py:Model", "--probe", "first-flip"
    code, said = ending(forks.command, "generate", *flags, "--timeout", 1, "--out", "run")
    assert code == 2
    assert message in said
    blocks = len(query("run", "SELECT * FROM blocks"))
    assert 0 < gen_testing.report("run")["candidates"] == 8 * blocks < 24
    Path("armed").unlink()
    for out in ("run", "whole"):
        cli("generate", *flags, "--out", out)
    assert candidates("run") == candidates("whole")


def test_a_classifier_that_swallows_one_interruption_is_still_watched(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with (
        pytest.raises(gen_testing.InputError, match="second gave no"),
        watchdog.enforce_timeout(0.1),
    ):
        with watchdog.track_call("first"), suppress(KeyboardInterrupt):
            time.sleep(20)
        with watchdog.track_call("second"):
            time.sleep(20)


def test_a_slow_classifier_is_no_hang(config):
    def slow(images):
        time.sleep(0.03)
        return planted.Classifier()(images)

    assert candidates(
        gen_testing.generate(
            "run", config=config, classifier=slow, probes="first-flip", timeout=0.8
        )
    )


@pytest.mark.parametrize("command", [*COMMANDS.values(), ("doctor", "run"), ("rank", "run")])
def test_every_command_leaves_a_newer_record_alone(refused, run, command):
    query(run, "PRAGMA user_version = 99")
    before = snapshot(run)
    assert "Upgrade gen-testing" in refused(*command)
    assert snapshot(run) == before
