"""What a command prints as its process ends."""

import subprocess
import sys


def test_nothing_follows_a_command_that_has_imported_torchvision():
    program = "import torchvision; from gen_testing.cli import main; main(['report', '--help'])"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
