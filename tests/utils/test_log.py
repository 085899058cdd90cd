"""A Python caller can catch, silence or redirect warnings."""

import logging
import sys

import gen_testing


def search(config):
    gen_testing.generate("run", config=config, probes="random", screen="none", seeds=0, quiet=True)


def test_a_warning_is_a_log_record_and_is_printed_once(config, caplog, capsys):
    search(config)
    (record,) = (r for r in caplog.records if "--screen has no effect" in r.getMessage())
    assert (record.name, record.levelname) == ("gen_testing", "WARNING")
    assert capsys.readouterr().err.count("Warning: --screen has no effect") == 1


def test_a_root_logger_on_stderr_does_not_double_it(config, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(sys.stderr)])
    search(config)
    assert capsys.readouterr().err.count("--screen has no effect") == 1


def test_the_logger_silences_it(config, caplog, capsys):
    with caplog.at_level(logging.ERROR, "gen_testing"):
        search(config)
    assert capsys.readouterr().err == ""
