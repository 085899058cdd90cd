"""The manual's examples run, and its reference is complete."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image

import gen_testing
from gen_testing.cli import main
from gen_testing.config.files import read_config
from gen_testing.config.merging import _defaults
from gen_testing.runs.derived_files import COLUMNS
from gen_testing.sources.conditions import CONDITIONS
from gen_testing.utils.model_files import locate
from tests.conftest import ROOT
from tests.support import kills, photos

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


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
    """Two simulated validators, who always name the seed's class, stand in for the panel."""
    for line in script.splitlines():
        words = shlex.split(line, comments=True)
        if words[:2] == ["gen-testing", "annotate"]:
            kills.answers(words[2], "answers.csv", lambda row: row["class_name"])
            cli("votes", "import", words[2], "answers.csv")
        elif words[:1] == ["gen-testing"]:
            yield cli(*words[1:], code=int("# exits 1" in line)).stdout


def test_the_guides_lead_from_a_search_through_votes_to_a_gate(cli):
    """With fewer seeds, and the bundled classifier as both models."""
    for name in ("model.onnx", "new.onnx"):
        shutil.copy(locate("bundled:mnist-classifier.onnx"), name)
    first, more, *_, sweep = blocks("generating.md", "sh")
    later = "validation.md", "analyses.md", "troubleshooting.md", "comparing.md"
    script = first + more + sweep + "".join(b for page in later for b in blocks(page, "sh"))
    script = re.sub(r".*(--data photos|crosscheck).*\n", "", script)  # other tests run those
    script = script.replace("0-4", "0").replace("5-9", "1").replace("0.8,0.6", "0.6 --seeds 0-3")
    *_, compared, _, failed, passed = follow(cli, script)
    assert compared.startswith("Cannot tell")
    assert "0 fixed" in failed and "Passed" in passed
    assert gen_testing.report("runs/first").valid == len(list(Path().glob("suite/*/*.png"))) > 0

    exec(blocks("comparing.md", "python")[0], example := {})
    example["test_the_model_is_no_worse"]("model.onnx")
    with pytest.raises(AssertionError):
        example["test_the_model_is_no_worse"](lambda images: torch.eye(10)[[0] * len(images)])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_guide_leads_from_a_model_and_a_folder_to_finds(cli):
    """With a shorter training."""
    (script,) = blocks("generating.md", "python")
    exec(script, {})
    lines = "".join(blocks("generating.md", "sh")[2:5]).replace("--kimg 100", "--kimg 6")
    lines = lines.replace("--target 30", "--target 3").replace("--epochs 60", "--epochs 4")
    detected, *_ = follow(cli, lines)
    assert "0-255" in detected
    assert len(gen_testing.open_run("runs/digits")) >= 3


def test_the_photo_examples_run(cli):
    photos.write()
    transform, condition = blocks("photos.md", "python")
    Path("mine.py").write_text(condition)
    script = "".join(blocks("photos.md", "sh")).replace("photos\n", "photos --out runs/all\n")
    script += blocks("comparing.md", "sh")[0].splitlines()[0].replace("new.onnx", "model.onnx")
    *_, own, compared = follow(
        cli,
        script.replace("model.onnx", "tests.support.photos:classifier").replace(
            "--data", "--limit 4 --data"
        ),
    )
    assert "vignette" in own and "photos under conditions" in compared
    exec(transform, names := {})
    assert names["training"](Image.open("photos/cat/0.png")).shape == (3, 224, 224)


def test_every_condition_is_described():
    assert [name for name in CONDITIONS if f"`{name}`" not in text("photos.md")] == []


@pytest.mark.parametrize("page", ["classifiers.md", "generating.md"])
def test_the_other_config_examples_are_valid(page):
    (block,) = blocks(page, "toml")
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
    assert [name for name in main.commands if f"`{name}`" not in text("commands.md")] == []
    options = [o for command in commands for o in command.params if o.opts[0].startswith("--")]
    assert [option.opts for option in options if not option.help] == []
    flags = {flag for option in options for flag in option.opts}
    scripts = [*ROOT.glob("benchmarks/**/*.py"), *ROOT.glob("tests/support/*.py")]
    source = "".join(script.read_text("utf-8") for script in scripts)
    script_flags = set(re.findall(r'add_argument\(\s*"(--[\w-]+)', source))
    for page in PAGES:
        shown = set(re.findall(r"[ `](--[\w-]+)", page.read_text("utf-8")))
        known = flags | script_flags if page.name in ("benchmarks.md", "paper.md") else flags
        assert shown - known <= {"--help", "--index-url"}, page
