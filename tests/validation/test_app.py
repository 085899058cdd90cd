"""`python app.py` without a run."""

import os
import pty
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.conftest import ROOT

APP = sys.executable, ROOT / "app.py"


def add_runs():
    """The second has changed last."""
    for time, (folder, stored) in enumerate((("runs/old one", "v1"), ("new", "v3/project/scan"))):
        Path(folder).mkdir(parents=True)
        os.utime(shutil.copy(ROOT / "tests/stored" / stored / "run.db", folder), (time, time))
    Path("runs/foreign").mkdir()
    Path("runs/foreign/run.db").write_text("another program's")


def test_without_a_terminal_it_lists_the_runs_or_says_how_to_make_one(cli):
    assert "gen-testing generate --out" in cli("annotate", code=2).stderr
    add_runs()
    ended = subprocess.run(APP, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert ended.returncode == 2
    offered = re.findall(r"python app.py (.+?) +# \d+ candidates of", ended.stderr)
    assert offered == ["new", "'runs/old one'"]


def test_in_a_terminal_it_asks():
    add_runs()
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"7\n2\n")
    # A bad option ends it just after the run is opened, which spares the start of a server.
    command = *APP, "--port", "0", "--order", "rank"
    ended = subprocess.run(command, stdin=terminal, capture_output=True, text=True)
    os.close(keyboard)
    os.close(terminal)
    assert re.search(r"1  new: .*\n 2  runs/old one: .*\nWhich run \[1\]", ended.stderr)
    assert "runs/old one is not ranked" in ended.stderr
