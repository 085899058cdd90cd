"""`compare`, on the planted generator and on photos."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import gen_testing
from gen_testing.stats.proportions import paired_interval
from gen_testing.training.networks import to_onnx
from tests.suites.test_suites import MENDED
from tests.support import photos, planted


class Mended(torch.nn.Module):
    def __init__(self, scale=1):
        super().__init__()
        self.scale = scale

    def forward(self, images):
        return MENDED(images.abs() / self.scale)  # a leading division would state the range


@pytest.fixture
def files(refereed):
    Path("mended.onnx").write_bytes(to_onnx(Mended(), 1, planted.SIZE))
    return refereed.with_name("classifier.onnx"), Path("mended.onnx")


def test_a_fix_is_shown_to_be_real_and_its_reverse_fails(cli, refereed, files):
    flags = "--config", refereed, "--limit", 600, "--fail-if-worse", "--out"
    said = cli("compare", *files, *flags, "fixed").stdout
    assert said.startswith("mended.onnx is better than classifier.onnx: it gets 0% of")
    assert "Gone in mended.onnx" in said
    found = json.loads(cli("compare", *files[::-1], *flags, "broken", "--json", code=1).stdout)
    assert found == json.loads(Path("broken/compare.json").read_text())
    (pair,), (good, bad) = found["differences"], found["models"]
    assert (good["images"], good["errors"]) == (bad["images"], 0)
    assert (pair["only_first_wrong"], pair["only_second_wrong"]) == (0, bad["errors"])
    assert 0 < pair["difference_interval"][0] < bad["error_rate"] < pair["difference_interval"][1]
    change = found["weakness_changes"][0]
    assert (change["change"], change["only_class"]) == ("appeared", 2)
    cli("compare", *files[::-1], "--config", refereed, "--limit", 600)  # only the flag exits 1


def test_a_clear_difference_is_told_from_a_part_of_the_stress_sample(refereed, files):
    config = {"base": str(refereed), "stress": {"images": 2400}}
    clear = gen_testing.compare(*files, config=config)
    assert clear.ranking == [1, 0] and (clear.images_used, clear.images_available) == (300, 2400)
    assert clear.sample.startswith("It drew 300 of 2,400 images")
    fixed = gen_testing.compare(*files, config=config, limit=300)
    assert fixed.models[0]["by_class"] == clear.models[0]["by_class"]
    equal = gen_testing.compare(files[1], MENDED, config=config)
    assert equal.images_used == 2400 and "--limit 9600" in equal.next_step


def test_the_score_is_that_of_a_run(refereed, files):
    run = gen_testing.generate("run", config=refereed, probes="random", seeds=0, stress=120)
    stress = gen_testing.report(run, offline=True).runs[0]["stress"]
    model = gen_testing.compare(*files, config=refereed, limit=120).models[0]
    assert (model["images"], model["errors"]) == (stress["images"], stress["errors"])


def test_equal_models_cannot_be_told_apart_whatever_their_preprocessing(refereed, files):
    Path("bytes.onnx").write_bytes(to_onnx(Mended(255), 1, planted.SIZE))
    Path("own.toml").write_text('[classifier]\nfile = "bytes.onnx"\nrange = [0, 255]')
    for other, scaling in (("own.toml", None), ("bytes.onnx", ["auto", "0-255"])):
        found = gen_testing.compare(files[1], other, config=refereed, preprocess=scaling, limit=90)
        assert found.verdict.startswith("Cannot tell")
        assert [model["errors"] for model in found.models] == [0, 0]
        assert not found.is_worse
    unstated = gen_testing.compare(files[1], "bytes.onnx", config=refereed, limit=90)
    assert "bytes.onnx gets 0-255 input" in unstated.verdict
    assert (unstated.is_worse, unstated.feeds_differ, unstated.ok) == (False, True, False)


def test_of_three_models_the_best_is_named(refereed, files):
    found = gen_testing.compare(files[0], lambda x: -MENDED(x), MENDED, config=refereed, limit=600)
    assert (found.ranking, len(found.differences), found.is_worse) == ([2, 0, 1], 3, True)
    assert "is the best" in found.verdict


def test_on_photos_both_get_the_same_conditions(cli):
    models = photos.Planted(darkness=0), photos.Planted()
    found = gen_testing.compare(*models, data=photos.write(), conditions="dim,tilt,jpeg,closeup")
    assert (found.measured_on, found.is_worse) == ("conditions", True)
    assert found.differences[0]["sets"]["untouched"]["difference"] == 0
    assert [{g["group"]: g["errors"] for g in m["by_group"]}["dim"] for m in found.models] == [
        0,
        24,
    ]
    changes = [(change["name"], change["change"]) for change in found.weakness_changes]
    assert ("Photos in dim light", "appeared") in changes


@pytest.mark.parametrize(("rate", "copies"), [(0.01, 1), (0.2, 1), (0.05, 16)])
def test_the_interval_allows_for_chance_even_if_a_photos_copies_fail_together(rate, copies):
    rng, units = np.random.default_rng(0), np.arange(200).repeat(copies)
    errors = (rng.random((300, 2, 200)) < rate).repeat(copies, axis=2)
    low, high = np.transpose([paired_interval(*two, units, 0.05) for two in errors])
    assert ((low <= 0) & (high >= 0)).mean() >= 0.93


def test_bad_requests_are_refused(refused, config, refereed, files):
    assert "from 2 to" in refused("compare", files[0])
    assert "nowhere.onnx" in refused("compare", files[0], "nowhere.onnx", "--config", refereed)
    assert "needs a referee" in refused("compare", *files, "--config", config)
    assert "does not fit the generator" in refused("compare", *files)
    assert "for photos" in refused("compare", *files, "--config", refereed, "--conditions", "dim")
    assert "3 values of --preprocess" in refused("compare", *files, *["--preprocess", "0-1"] * 3)
    run = gen_testing.generate("run", config=config, probes="random", seeds=0)
    assert "overwritten" in refused("compare", *files, "--config", refereed, "--out", run)


def test_real_images_are_compared_beside_the_stress_sample(refereed, files):
    real = gen_testing.sample(config=refereed, seeds="0-39")
    data = list(zip(real.images, real.classes, strict=True))
    result = gen_testing.compare(*files, config=refereed, data=data, limit=200, max_loss=50)
    assert [list(model["sets"]) for model in result.models] == [["stress", "real"]] * 2
    assert result.models[0]["sets"]["real"]["images"] == 120
    assert result.models[1]["sets"]["real"]["errors"] == 0
    assert result.ok
    assert "--max-loss" in str(result) or "50 points" in str(result)
