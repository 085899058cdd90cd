import json
from pathlib import Path

import pytest

import gen_testing
from gen_testing.commands.study import _read_requests
from gen_testing.config.resolving import list_arms
from tests.support.helpers import candidates, snapshot


@pytest.fixture
def study(config):
    Path("configs").mkdir()
    Path("configs/second.toml").write_text(
        f"base = '{config}'\ndata.class_names = ['x', 'y', 'z']\nsearch.target = 1"
    )
    Path("configs/study.toml").write_text(
        f"study.datasets = ['{config}', 'second.toml']\n"
        "[search]\nschedules = ['fixed', 'adaptive']\npsi = [1, 0.6]\nseeds = '0-5'"
    )
    return "study", "configs/study.toml", "--out", "out"


def test_a_study_is_its_runs_on_the_same_seeds_and_one_report(cli, study, config):
    figures = json.loads(cli(*study, "--json").stdout)
    assert [arm["seeds"] for arm in figures["arms"]] == [0, 18, 18, 18, 18, 18] * 2
    assert Path("out/report.html").read_text("utf-8").count("Candidates per 1,000 seeds") == 2
    assert json.loads(Path("out/report.json").read_text()) == figures
    flags = {"schedules": "fixed,adaptive", "psi": "1,0.6", "seeds": "0-5"}
    assert candidates("out/planted") == candidates(gen_testing.generate(config=config, **flags))

    before = snapshot("out/second")
    assert "annotate out/planted; gen-testing annotate out/second" in cli(*study).stdout
    assert snapshot("out/second") == before
    assert json.loads(cli(*study, "--seeds", "6", "--json").stdout)["arms"][-1]["seeds"] == 21
    cli("votes", "pack", "out/second", "--out", "pack")


def test_a_study_runs_from_python_with_a_dict_and_one_seed(config, capsys):
    settings = {"study": {"datasets": [str(config)]}, "search": {"probes": ["first-flip"]}}
    result = gen_testing.study(settings, seeds=0, quiet=True)
    assert result["seeds"] == 3
    assert result == json.loads(Path("studies/custom/report.json").read_text())
    assert "Data set" not in capsys.readouterr().err


def test_more_probes_join_the_default_ones(config):
    Path("c.toml").write_text(f"[study]\ndatasets = ['{config}']\nmore_probes = ['random']")
    result = gen_testing.study("c.toml", seeds=0, quiet=True)
    assert [arm["probe"] for arm in result.arms] == ["first-flip", "style-mix", "random"]
    assert _read_requests("paper", None)["mnist"].more_probes == ("first-flip-outward",)


def test_every_data_set_is_checked_before_the_first_is_searched(refused, study):
    with Path("configs/second.toml").open("a") as file:
        file.write("\nclassifier.range = [0, 255]")
    assert "second: The preflight failed" in refused(*study)
    assert not Path("out").exists()


def test_a_study_and_a_run_are_not_mistaken_for_each_other(refused):
    assert "names no data sets" in refused("study", "mnist")
    assert "gen-testing study" in refused("generate", "--config", "paper")


def test_the_paper_preset_is_the_papers_grid():
    grid = {name: request.settings() for name, request in _read_requests("paper", None).items()}
    assert list(grid) == ["mnist", "fashion-mnist", "cifar10"]
    for settings in grid.values():
        assert [(arm.probe, arm.psi) for arm in list_arms(settings)] == [
            (probe, psi)
            for probe in ("first-flip", "style-mix")
            for psi in (1, 0.9, 0.8, 0.7, 0.6, 0.5, None)
        ]
        centres = {settings.options(name).centre for name in ("first-flip", "style-mix", "guided")}
        assert (centres, settings.options("first-flip").screen) == ({"global"}, False)
