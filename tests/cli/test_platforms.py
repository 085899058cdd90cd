"""What differs on other systems. Windows is imitated, by its name alone."""

import json
import platform
import re
import shutil
import sqlite3
from pathlib import Path

import pytest

import gen_testing
from cuda_ops import _toolchains
from tests.support.helpers import candidates


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Windows")


@pytest.mark.parametrize(
    "command", [("crosscheck", "run"), ("generate", "--workers", 2), ("generate", "--ray", "local")]
)
def test_commands_with_worker_processes_point_to_wsl(windows, refused, command):
    assert "On Windows, run it in WSL" in refused(*command)


def test_no_kernel_is_built_on_windows(windows):
    for toolchain in (lambda: _toolchains.for_cpu("AVX2"), lambda: _toolchains.for_cuda(["86"])):
        with pytest.raises(_toolchains.KernelError, match="not written for Windows"):
            toolchain()


def test_too_old_an_sqlite_is_named_before_the_search(monkeypatch, refused):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    assert "3.26 or newer" in refused("generate", "--out", "run")
    assert not Path("run").exists()


@pytest.mark.parametrize("name", ["file:a?mode=memory", "50% #1"])
def test_a_run_folder_is_never_read_as_a_uri(config, name):
    run = gen_testing.generate(name, config=config, probes="first-flip", seeds="0-3", quiet=True)
    found = candidates(run)
    shutil.rmtree(run / "candidates")
    assert gen_testing.report(name)["candidates"] == len(found) > 0


def test_no_command_passes_a_class_names_control_characters_on(cli, config):
    names = ["\x1b[2Ja", "b\x1b]0;x\x07", "c\x9b1m"]
    Path("odd.toml").write_text(f"base = '{config}'\ndata.class_names = {json.dumps(names)}")
    results = [
        cli("generate", "--config", "odd.toml", "--seeds", "0-3", "--out", "run"),
        cli("report", "run"),
        cli("rank", "run"),
        cli("explain", "run", "--limit", "2", "--mutants", "50"),
        cli("export", "run", "--include", "all", "--out", "suite"),
        cli("replay", "suite", "--config", "odd.toml", code=1),
        cli("generate", "--config", "odd.toml", "--classes", "zzz", code=2),
    ]
    assert not re.search("[\x1b\x07\x9b]", "".join(result.output for result in results))
    assert all(re.search(r"\\x(1b|9b)", results[n].output) for n in (2, 3, 5, 6))
