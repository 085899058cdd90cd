"""The manual's examples run, and its reference is complete."""

import re
import shlex
from pathlib import Path

import pytest
import torch
from PIL import Image

import gen_testing
from gen_testing.cli import main
from gen_testing.config.files import read_config
from gen_testing.config.merging import _defaults
from gen_testing.sources.conditions import CONDITIONS
from gen_testing.store.derived_files import COLUMNS
from tests.conftest import ROOT
from tests.support import kills, photos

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


def follow(cli, script):
    """Two pretended validators, who always name the seed's class, stand in for the panel."""
    for line in script.splitlines():
        words = shlex.split(line, comments=True)
        if words[:2] == ["gen-testing", "annotate"]:
            kills.answers(words[2], "votes.csv", lambda row: row["class_name"])
            cli("votes", "import", words[2], "votes.csv")
        elif words[:1] == ["gen-testing"]:
            yield cli(*words[1:], code=int("# exits 1" in line)).stdout


def test_the_tutorial_ends_with_faults_that_replay(cli):
    script = "".join(blocks("tutorial.md", "sh")).replace("0-4", "0").replace("5-9", "1")
    *_, replayed, extended = follow(cli, script)
    assert "0 fixed" in replayed
    assert "guided" in extended
    assert gen_testing.report("runs/first")["valid"] == len(
        list(Path().glob("first-suite/*/*.png"))
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_guide_leads_from_a_model_and_a_folder_to_a_gate(cli):
    """With a shorter training."""
    (script,) = blocks("own-model.md", "python")
    exec(script, {})
    lines = "".join(blocks("own-model.md", "sh")).replace("--kimg 100", "--kimg 6")
    lines = lines.replace("--target 30", "--target 3").replace("--epochs 60", "--epochs 4")
    *_, first_replay, _ = follow(cli, lines)
    assert "0 fixed" in first_replay
    assert Path("faults.xml").exists()

    example = {}
    exec(blocks("suites.md", "python")[0], example)
    with pytest.raises(AssertionError, match="is read as"):
        example["test_known_faults_are_fixed"](lambda images: torch.eye(10)[[0] * len(images)])
    exec(blocks("suites.md", "python")[1], example)
    assert len(example["faults"]) == len(list(Path("suite").glob("*/*.png")))


def test_the_scan_examples_run(cli):
    photos.write()
    condition, transform = blocks("scan.md", "python")
    Path("mine.py").write_text(condition)
    script = "".join(blocks("scan.md", "sh")).replace("photos\n", "photos --out runs/all\n")
    script = script.replace("model.onnx", "tests.support.photos:classifier --limit 4")
    *_, own = follow(cli, script)
    assert "vignette" in own
    exec(transform, names := {})
    assert names["training"](Image.open("photos/cat/0.png")).shape == (3, 224, 224)


def test_every_condition_is_described():
    assert [name for name in CONDITIONS if f"`{name}`" not in text("scan.md")] == []


@pytest.mark.parametrize("page", ["classifiers.md", "referee.md", "study.md"])
def test_the_other_config_examples_are_valid(page):
    for block in blocks(page, "toml"):
        Path("example.toml").write_text(block)
        assert read_config("example.toml")


def test_the_config_example_is_valid(tmp_path):
    (tmp_path / "example.toml").write_text(blocks("config.md", "toml")[0])
    assert read_config("example.toml")["probe"]["style_mix"]["min_ssim"] == 0.9


def test_every_key_flag_and_column_is_described():
    keys = set(re.findall(r"[`.](\w+)`", text("config.md")))
    assert [key for key in _defaults() if key.split(".")[-1] not in keys] == []
    assert [column for column in COLUMNS if f"`{column}`" not in text("formats.md")] == []
    commands = list(main.commands.values())
    commands += [inner for group in commands for inner in getattr(group, "commands", {}).values()]
    flags = {flag for command in commands for option in command.params for flag in option.opts}
    described = set(re.findall(r"--[\w-]+", text("commands.md")))
    assert {flag for flag in flags if flag.startswith("--")} - described == set()
