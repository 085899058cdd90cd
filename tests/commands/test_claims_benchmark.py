"""`python -m benchmarks.claims` at a tiny size, with a judge that keeps the even classes."""

from pathlib import Path

import pytest
from PIL import Image
from safetensors.torch import save_file

import gen_testing
from benchmarks.claims import __main__ as claims
from benchmarks.claims import subjects
from benchmarks.claims.judging import CachedJudge
from gen_testing.config.merging import merge_layers
from gen_testing.images import image_key
from tests.reports.test_diversity import random_alexnet
from tests.support.helpers import snapshot

SUBJECT = subjects.Subject("fashion-mnist", "bundled", {"first-flip": 4, "style-mix": 1})


@pytest.fixture
def judged(monkeypatch):
    """The keys of the images that the judge has been shown."""
    keys = []
    build_config = subjects.build_config

    def rate(images, labels):
        keys.extend(map(image_key, images))
        return 1.0 - labels % 2

    def build_quick_config(subject, options):
        quick = {"probe": {"style_mix": {"budget": 8}}}
        return merge_layers(build_config(subject, options), quick)

    judge = CachedJudge(rate, 0.9, Path("out/judged.json"))
    monkeypatch.setattr(claims, "SUBJECTS", [SUBJECT])
    monkeypatch.setattr(claims, "load_judge", lambda *_: judge)
    monkeypatch.setattr(subjects, "build_config", build_quick_config)
    save_file(random_alexnet(), "alexnet.safetensors")
    return keys


def run_rounds(rounds):
    claims.main(["--rounds", str(rounds), "--out", "out", "--alexnet", "alexnet.safetensors"])
    return Path("out/tables.md").read_text("utf-8")


def test_more_rounds_extend_it_and_nothing_is_searched_or_judged_twice(judged):
    first = run_rounds(1)
    second = run_rounds(2)
    before = snapshot("out/fashion-mnist-bundled-first-flip")
    assert run_rounds(1) == first != second
    assert snapshot("out/fashion-mnist-bundled-first-flip") == before
    assert len(judged) == len(set(judged)) > 0

    run = gen_testing.open_run("out/fashion-mnist-bundled-first-flip")
    counts = []
    for psi in (0.9, 0.8, 0.7, 0.6, 0.5, None):
        labels = [candidate.label for candidate in run if run.arms[candidate.arm].psi == psi]
        counts.append(f"{sum(label % 2 == 0 for label in labels)}/{len(labels)}")
    assert f"| Fashion-MNIST, bundled, first-flip | 80 |  | {' | '.join(counts)} |" in second
    assert Image.open("out/paper.png").format == "PNG"


def test_no_referee_screens_the_sources_of_cifar10():
    subject = subjects.Subject("cifar10", "bundled", {})
    config = subjects.build_config(subject, claims.parse_options([]))
    assert "referee" not in config
    assert config["probe"]["first_flip"] == {"centre": "global", "screen": False}


@pytest.mark.parametrize("flags", [["--rounds", "0"], ["--keep-from", "90"], ["--only", "svhn"]])
def test_bad_flags_are_refused(flags, capsys):
    with pytest.raises(SystemExit):
        claims.parse_options(flags)
    assert flags[0] in capsys.readouterr().err.splitlines()[-1]
