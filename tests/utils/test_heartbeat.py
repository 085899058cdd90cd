import time

from gen_testing.utils import heartbeat
from gen_testing.utils.progress import progress


def test_a_silent_command_says_what_it_is_doing_unless_it_is_paused(monkeypatch, capsys):
    monkeypatch.setattr(heartbeat, "SILENCE_SECONDS", 0.02)
    with heartbeat.paused(), heartbeat.heartbeat():
        time.sleep(0.1)
    assert capsys.readouterr().err == ""
    said, deadline = "", time.monotonic() + 60
    with heartbeat.heartbeat(), progress("seeds", 300):
        while ": 0/300 seeds\n" not in said and time.monotonic() < deadline:
            time.sleep(0.01)
            said += capsys.readouterr().err
    assert said.startswith("Still working after 0:00:")
    assert ": 0/300 seeds\n" in said
