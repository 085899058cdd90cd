from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen_testing import InputError
from gen_testing.config.files import presets, read_config
from gen_testing.config.merging import merge_config, validate_layer
from gen_testing.config.resolving import list_arms, resolve_settings
from gen_testing.search.blocks import split_into_blocks
from gen_testing.sources.base import SourceShape
from gen_testing.utils.ranges import Ranges

CLEAN = 'base = "mnist"  # café\n[search]\npsi = [0.8, 0.6]\n[probe.style_mix]\nmin_ssim = 0.9\n'


def read(content):
    Path("c.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return merge_config(read_config("c.toml"))


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("[search]", "[Search]").replace("psi", "PSI"),
        CLEAN.replace("_", "-"),
        CLEAN.replace("[0.8, 0.6]", '"0.8; 0.6"'),
    ],
    ids=range(8),
)
def test_a_config_reads_alike_however_it_was_saved(content):
    assert read(content) == read(CLEAN)
    assert read(content).search.psi == (0.8, 0.6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[search]\nseds = 3", "unknown key 'search.seds'. Did you mean 'seeds'?"),
        ("[serach]\nseeds = 3", "unknown key 'serach'. Did you mean 'search'?"),
        ("psi = 0.6", "Did you mean 'search.psi'"),
        ("pis = 0.6", "Did you mean 'search.psi'"),
        ("[search]\ncenter = 'class'", "Did you mean 'centre'?"),
        ("[probe.style-mix]\nbudgit = 3", "Did you mean 'budget'?"),
        ("[train.generator]\nkimgs = 3", "Did you mean 'kimg'?"),
        ("[search]\nzzz = 1", "Choose from: probes, schedules"),
        ("[search]\nprobes = ['firstflip']", "Did you mean 'first-flip'?"),
        ("generator = 'g.pkl'", "write [generator] and below it file"),
        ("[search]\npsi = [0.5, 3.5]", "search.psi = 3.5 is out of range"),
        ("[search]\npsi = []", "at least 1"),
        ("[search]\npsi = true", "search.psi"),
        ("[search]\ntarget = true", "search.target"),
        ("[search]\npsi = 0.5\nschedules = 'adaptive'", "belongs to the fixed schedule"),
        ("[search]\npsi = 0,6", "line 2"),
        ("[data]\nclass_names = ['a', 'a']", "twice"),
        ("[data]\npath = 'a'\nPATH = 'b'", "set twice"),
        ('[data]\npath = "C:\\Users\\me"', "single quotes"),
        ("version = 2\nnew_key = 1", "Upgrade"),
        ("base = 'mnsit'", "Did you mean 'mnist'?"),
        ("base = 'c.toml'", "circle"),
        pytest.param("a = " + "[" * 5000 + "]" * 5000, "nests too deeply", id="deep list"),
        pytest.param("a" + ".a" * 100_000 + " = 1", "nests too deeply", id="deep key"),
        pytest.param("#" * 5_000_000, "4 MiB", id="huge"),
    ],
)
def test_mistakes_are_named(content, message):
    with pytest.raises(InputError) as caught:
        read(content)
    assert message in str(caught.value)


def test_paths_are_relative_to_the_file_that_states_them(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    Path("a/b/base.toml").write_text("[generator]\nfile = 'g.pkl'\n[search]\ncutoff = 2\nseeds = 5")
    Path("a/top.toml").write_text("base = 'b/base.toml'\n[classifier]\nfile = 'c.onnx'")
    config = merge_config(read_config("a/top.toml"), validate_layer({"search": {"cutoff": 3}}))
    assert config.generator.file == str(tmp_path / "a/b/g.pkl")
    assert config.classifier.file == str(tmp_path / "a/c.onnx")
    assert (config.search.cutoff, str(config.search.seeds)) == (3, "5")


def test_the_presets_are_valid():
    assert {name: len(merge_config(read_config(name)).names) for name in presets()} == {
        **dict.fromkeys(["mnist", "fashion-mnist", "cifar10", "cifar10-gpu", "cifar10-nvidia"], 10),
        "cifar10-diffusion": 10,
        **dict.fromkeys(["cpu", "gpu", "paper"], 0),
    }


@pytest.mark.parametrize(
    ("search", "names"),
    [
        ({}, ["first-flip/adaptive", "style-mix/adaptive"]),
        ({"schedules": "fixed", "probes": "style-mix"}, ["style-mix/fixed-0.6"]),
        ({"psi": "1,0.6,1.0", "probes": "random"}, ["random/fixed-1.0", "random/fixed-0.6"]),
        ({"probes": "random"}, ["random/fixed-1.0"]),
        (
            {"schedules": "adaptive,fixed", "psi": 1, "probes": "random,style-mix"},
            ["style-mix/fixed-1.0", "style-mix/adaptive", "random/fixed-1.0"],
        ),
    ],
)
def test_arms(search, names):
    assert [
        arm.name for arm in list_arms(merge_config(validate_layer({"search": search})))
    ] == names


@pytest.mark.parametrize(
    ("layers", "expected"), [(8, [7, 6, 5, 4, 3]), (4, [3, 2, 1]), (2, [1, 0])]
)
def test_mixing_layers_and_centres_follow_the_method(layers, expected):
    settings = resolve_settings(merge_config(), SourceShape(10, layers, 32, 1))
    assert settings.options("style-mix").layers == tuple((layer,) for layer in expected)
    assert [arm.centre for arm in list_arms(settings)] == ["global", "class"]


numbers = st.sets(st.integers(0, 60), min_size=1)


@given(numbers, numbers)
def test_ranges_behave_as_sets(a, b):
    union = Ranges.parse(a) | Ranges.parse(b)
    assert list(union) == sorted(a | b)
    assert len(union) == len(a | b)
    assert Ranges.parse(str(union)) == union


@given(numbers, st.integers(1, 9))
def test_a_seeds_block_depends_on_no_other_seed(seeds, size):
    placed = [
        (n, block.number)
        for block in split_into_blocks(Ranges.parse(seeds), size)
        for n in block.integers
    ]
    assert placed == [(n, n // size) for n in sorted(seeds)]


@pytest.mark.parametrize("text", ["0-2,5", " 0 - 2 ; 5, ", "5 0–2", "0..2,1,5", "05, 00-02"])
def test_ranges_as_people_type_them(text):
    assert str(Ranges.parse(text)) == "0-2,5"


@pytest.mark.parametrize("text", ["", "-1", "5-", "9-3", "1.5", "a", "0-1,000", "4294967296"])
def test_bad_ranges(text):
    with pytest.raises(ValueError, match=r"^(has|is) "):
        Ranges.parse(text)


def test_a_vast_range_costs_nothing():
    assert len(Ranges.parse(range(2**32))) == 2**32
    assert next(split_into_blocks(Ranges.parse("0-4294967295"), 10)).number == 0
