"""No flag is dropped without a word, and classes can be chosen by name."""

import pytest

import gen_testing
from gen_testing.config.classes import class_indices
from tests.support.helpers import query


@pytest.mark.parametrize("command", [("generate",), ("replay", "suite"), ("rank", "run")])
def test_a_second_classifier_is_refused(cli, command):
    result = cli(*command, "--classifier", "a.onnx", "--json", "--classifier=b.onnx", code=2)
    assert "--classifier is given 2 times" in result.stderr


def test_another_repeated_option_keeps_its_last_value_and_says_so(cli, config):
    flags = "sample", "--config", config, "--seeds", 0, "--seeds", 1, "--out", "a.png"
    said = cli(*flags, "--out", "b.png")
    assert said.stderr.count("Warning") == 1
    assert "--out is given 2 times. Only the last, b.png, is used" in said.stderr
    assert "Warning" not in cli(*flags, "--out", "a.png").stderr
    inner = cli("votes", "pack", "run", "--sample", 1, "--sample", 2, code=2)
    assert "--sample is given 2 times" in inner.stderr


@pytest.mark.parametrize(("probe", "warns"), [("random", True), ("first-flip", False)])
def test_a_screen_that_no_probe_uses_is_pointed_out(cli, config, probe, warns):
    said = cli("generate", "--config", config, "--probe", probe, "--screen", "none", "--seeds", 0)
    assert ("--screen has no effect" in said.stderr) == warns


def test_classes_are_chosen_by_name(cli, refused, config):
    flags = "generate", "--config", config, "--probe", "random", "--seeds", 0, "--out", "run"
    assert "Did you mean 'bright'?" in refused(*flags, "--classes", "brihgt")
    cli(*flags, "--classes", "Bright, dark")
    assert [row["class"] for row in query("run", "SELECT class FROM trials")] == [0, 2]
    cli(*flags, "--classes", "0,2")  # the same run
    drawn = gen_testing.sample(config=config, classes=["middle", 2], seeds=0, quiet=True)
    assert drawn["classes"].tolist() == [1, 2]


def test_names_may_hold_spaces_and_commas():
    names = ["tench, Tinca tinca", "ankle boot", "tench", "t-shirt", "bag", "coat"]
    assert list(class_indices(("tench,Tinca tinca,T-shirt",), names)) == [0, 3]
    assert list(class_indices(("tench,ankle boot,4-5",), names)) == [1, 2, 4, 5]


def test_a_number_is_an_index_even_if_a_class_has_it_as_its_name(capsys, config):
    named = {"base": str(config), "data": {"class_names": ["1", "2", "3"]}}
    gen_testing.generate("run", config=named, classes=1, probes="random", seeds=0)
    assert "the classes named '2'" in capsys.readouterr().err
