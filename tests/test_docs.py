"""The manual's examples run, and its reference is complete."""

import re

import pytest

from gen_testing.cli import main
from gen_testing.config.files import read_config
from gen_testing.config.layers import _defaults
from gen_testing.runs.derived import _COLUMNS
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def text(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", text(name), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_python_examples_run(capsys):
    for block in blocks("python.md", "python"):
        exec(block, {})
    assert "candidates from 100 seeds" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_export_example_gives_a_usable_classifier(cli):
    exec(blocks("commands.md", "python")[0], {})
    result = cli("generate", "--classifier", "model.onnx", "--probe", "random", "--seeds", 0)
    assert "from 10 seeds" in result.stdout


def test_the_config_example_is_valid(tmp_path):
    (tmp_path / "example.toml").write_text(blocks("config.md", "toml")[0])
    assert read_config("example.toml")["probe"]["style_mix"]["min_ssim"] == 0.9


def test_every_key_flag_and_column_is_described():
    assert [key for key in _defaults() if f"{key.split('.')[-1]}`" not in text("config.md")] == []
    assert [column for column in _COLUMNS if f"`{column}`" not in text("formats.md")] == []
    commands = list(main.commands.values())
    commands += [inner for group in commands for inner in getattr(group, "commands", {}).values()]
    flags = {flag for command in commands for option in command.params for flag in option.opts}
    assert [f for f in flags if f.startswith("--") and f not in text("commands.md")] == []
