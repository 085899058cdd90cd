"""`compare` on photos: the sample, the looks, the verdict and the gate."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

import gen_testing
from benchmarks import stopping
from benchmarks.simulated_photos import Model, list_conditions, write_photos
from gen_testing import InputError
from gen_testing.data.collection import ImageCollection
from gen_testing.workloads.answers import ClassSample
from gen_testing.workloads.looks import cover_classes, list_open_classes
from tests.support import colours, forks
from tests.support.colours import COLOURS, NAMES

PLAIN = COLOURS / 255
FLAGS = "--data", "photos", "--conditions", "dim=0.2,jpeg"


def simulate(photos, *models, conditions=4, kind="balanced", classes=4, **flags):
    data = write_photos(Path("photos.npz"), kind, photos, classes, 0)
    built = [m if callable(m) else Model(data.class_rates, n, **m) for n, m in enumerate(models)]
    flags |= {"conditions": list_conditions(conditions), "preprocess": "0-1", "quiet": True}
    return gen_testing.compare(*built, data=data.file, **flags)


def test_it_stops_early_at_a_clear_difference_and_takes_all_photos_otherwise():
    clear = simulate(3300, {}, {"loss": 0.2})
    assert clear.is_worse and not clear.ok
    assert [each["photos"] for each in clear.models[0]["sets"].values()] == [206, 103]
    assert clear.sample == (
        "It used 206 of 3,300 photos, and put 103 of them under 2 conditions. That is 412 of "
        "16,500 images."
    )
    assert (clear.images_used, clear.images_available) == (412, 16_500)
    assert "--limit 3300" in clear.next_step
    close = simulate(900, {}, {})
    assert [each["photos"] for each in close.models[0]["sets"].values()] == [900, 900]
    assert close.verdict.startswith("Cannot tell") and close.ok
    assert close.sample == "It used all 900 photos." and "3,600 would halve" in close.next_step
    assert "could still be up to" in close.verdict and 0 < close.possible_loss < 0.08


def test_once_the_photos_run_out_each_gets_further_conditions_and_no_image_is_classified_twice():
    seen = []

    def recorded(images):
        seen.extend(image.numpy().tobytes() for image in images if image[1, 0, 2] == 1)
        return Model(np.full(4, 0.2), 1, rise=0.11)(images)

    result = simulate(96, {}, recorded, conditions=16)
    changed = result.models[0]["sets"]["conditions"]
    assert result.is_worse and changed["photos"] == 96 and 2 * 96 < changed["images"] < 16 * 96
    assert {group["images"] for group in result.models[0]["by_group"]} == {changed["images"] / 16}
    assert len(set(seen)) == changed["images"] and len(seen) == len(set(seen))


def test_stopping_early_keeps_verdicts_and_intervals_true():
    scenario = stopping.Scenario("bursty", 1200, 10)
    equal, unequal = (stopping.simulate(scenario, losses, 150) for losses in ((0, 0), (0, 0.2)))
    assert equal.wrong_verdict <= 0.05 and equal.images > 0.9
    assert unequal.wrong_verdict == 0 and unequal.decided > 0.9 and unequal.images < 0.5
    assert min(equal.rate_covered, unequal.rate_covered, unequal.difference_covered) >= 0.93


def test_max_loss_passes_only_where_a_larger_loss_is_ruled_out(cli):
    colours.write()
    models = colours.export("old.onnx"), colours.export("new.onnx")
    said = cli("compare", *models, *FLAGS, "--max-loss", 2, code=1).stdout
    assert "is not ruled out" in said and "More photos may decide it" in said
    assert "is ruled out" in cli("compare", *models, *FLAGS, "--max-loss", 10).stdout
    cli("compare", *models, *FLAGS, "--fail-if-worse")
    assert simulate(900, {}, {"loss": 0.06}, max_loss=15).ok
    assert not simulate(900, {}, {"loss": 0.06}, max_loss=3).ok


def test_a_model_that_is_worse_on_untouched_photos_is_never_called_better():
    fragile, sturdy = {"rise": 0.6}, {"loss": 0.15}
    result = simulate(500, fragile, sturdy)
    assert (result.differences[0]["outcome"], result.is_worse) == ("mixed", True)
    assert "worse on the untouched photos and better on the photos under" in result.verdict
    assert result.ranking == [0, 1] and "would not decide it" in result.next_step
    page = Path(result.page).read_text("utf-8")
    assert page.index("Wrong on the untouched") < page.index("Wrong on the photos under")
    assert simulate(500, sturdy, fragile, {"loss": 0.4}).ranking[0] == 1


def test_on_long_tailed_data_the_rates_are_the_datas_own():
    classes = np.arange(200)
    fails_rare, fails_common = np.where(classes < 3, 0.0, 0.5), np.where(classes < 3, 0.9, 0.0)
    models = Model(fails_rare, 0), Model(fails_common, 1)
    result = simulate(2000, *models, kind="long-tailed", classes=200, conditions=1, limit=400)
    labels = np.load("photos.npz")["labels"]
    assert result.is_worse
    for model, rates in zip(result.models, (fails_rare, fails_common), strict=True):
        low, high = model["sets"]["untouched"]["error_rate_interval"]
        assert low < rates[labels].mean() < high


@pytest.mark.parametrize("count", [8, [40, 40, 40, 40, 40, 1]], ids=["common", "rare"])
def test_a_model_that_lost_a_class_is_worse(cli, count):
    colours.write(count=count)
    models = colours.export("old.onnx"), colours.export("new.onnx", PLAIN[:5], NAMES[:5])
    result = json.loads(cli("compare", *models, *FLAGS, "--fail-if-worse", "--json", code=1).stdout)
    assert "new.onnx has no label for plum" in result["verdict"]
    assert result["models"][1]["sets"]["untouched"]["errors"] == np.resize(count, 6)[-1]
    assert "is better" in cli("compare", *models[::-1], *FLAGS, "--fail-if-worse").stdout


def test_input_that_was_only_found_to_differ_passes_no_gate_in_either_order(cli):
    colours.write()
    models = colours.export("old.onnx"), colours.export("bgr.onnx", PLAIN[:, ::-1].copy())
    for order in (models, models[::-1]):
        assert "bgr.onnx gets 0-1 input and BGR channels" in cli("compare", *order, *FLAGS).stdout
        assert "State each" in cli("compare", *order, *FLAGS, "--fail-if-worse", code=2).stderr
    cli("compare", *models, *FLAGS, "--fail-if-worse", "--preprocess", "0-1", code=1)
    stated = "--preprocess", "0-1", "--preprocess", "0-1,bgr"
    cli("compare", *models, *FLAGS, "--fail-if-worse", *stated)


def test_a_baseline_at_chance_is_an_error_and_a_later_model_at_chance_is_worse(cli, refused):
    colours.write()
    sound = colours.export("sound.onnx")
    constant = colours.export("constant.onnx", np.vstack([PLAIN[:1], 999 + PLAIN[1:]]))
    assert "the baseline constant.onnx" in refused("compare", constant, sound, *FLAGS)
    assert "is worse" in cli("compare", sound, constant, *FLAGS, "--fail-if-worse", code=1).stdout


class Pooled(torch.nn.Module):
    """Errs where an image is grainy, and sees it at 24 pixels."""

    def __init__(self):
        super().__init__()
        self.nearest = colours.Nearest()

    def forward(self, images):
        small = functional.avg_pool2d(images, images.shape[-1] // 24)
        grain = (small[..., 1:] - small[..., :-1]).abs().mean(dim=(1, 2, 3))
        scores = self.nearest(small)
        return torch.where(grain[:, None] > 0.075, scores.flip(1), scores)


def test_a_photo_is_changed_once_for_models_of_two_sizes():
    colours.write(shape=(48, 48))
    small = colours.export("small.onnx", model=Pooled())
    large = colours.export("large.onnx", model=Pooled(), size=48)
    flags = {"data": "photos", "conditions": "noise", "preprocess": "0-1"}
    assert gen_testing.compare(small, small, **flags).models[0]["errors"] > 24
    assert gen_testing.compare(large, small, **flags).differences[0]["outcome"] == "cannot tell"


def test_a_failure_leaves_the_earlier_result_and_page_together(monkeypatch):
    colours.write()
    models, flags = (
        (colours.export("a.onnx"), colours.export("b.onnx")),
        {"data": "photos", "out": "out"},
    )
    gen_testing.compare(*models, conditions="dim", **flags)
    before = {file.name: file.read_bytes() for file in Path("out").iterdir()}
    write = Path.write_text

    def fill_the_disk(path, *arguments, **keywords):
        if "report.html" in path.name:
            raise OSError(28, "No space left on device")
        return write(path, *arguments, **keywords)

    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        gen_testing.compare(*models, conditions="jpeg", **flags)
    assert {file.name: file.read_bytes() for file in Path("out").iterdir()} == before


def test_no_page_holds_an_absolute_path(tmp_path):
    photos = tmp_path / colours.write()
    models = [tmp_path / colours.export(f"{version}/model.onnx") for version in ("v1", "v2")]
    compared = gen_testing.compare(*models, data=photos, conditions="dim", out=tmp_path / "out")
    assert [model["name"] for model in compared.models] == ["v1/model.onnx", "v2/model.onnx"]
    runs = [
        gen_testing.scan(model, photos, conditions="dim", limit=6, out=model.with_name("run"))
        for model in models
    ]
    both = gen_testing.report(*runs, out=tmp_path / "both.html")
    for page in (compared.page, runs[0].page, both.page):
        assert str(tmp_path) not in Path(page).read_text("utf-8")


def test_a_model_that_hangs_is_given_up(refused):
    colours.write()
    Path("slow.py").write_text("import time\ndef model(images): time.sleep(30)")
    assert "0.1 to" in refused("compare", "slow.py:model", "slow.py:model", *FLAGS, "--timeout", -1)
    command = "compare", "slow.py:model", "slow.py:model", *FLAGS, "--timeout", 0.5
    process = forks.fork(forks.command, *command, log="log")
    process.join()
    assert "gave no answer within 0.5 s" in Path("log").read_text()
    assert process.exitcode == 2


@pytest.mark.parametrize("gate", [{}, {"max_loss": 5}])
def test_a_rare_class_that_is_never_answered_is_found_after_an_early_decision(gate):
    data = write_photos(Path("photos.npz"), "balanced", 3300, 3, 0)
    pixels, labels = (np.load(data.file)[key] for key in ("images", "labels"))
    rows = np.flatnonzero((labels < 2) | (np.arange(3300) < 36))
    np.savez(data.file, images=pixels[rows], labels=labels[rows])
    old, sharp = Model(np.array([0.4, 0.4, 0]), 0), Model(np.full(3, 0.05), 1)

    def new(images):
        return sharp(images) - [0, 0, 99]

    flags = {"conditions": list_conditions(16), "preprocess": "0-1", "quiet": True, **gate}
    # Inverting a simulated photo gives it another class's rate, which the preflight would advise.
    result = gen_testing.compare(old, new, data=data.file, override_preflight=True, **flags)
    assert result.models[0]["sets"]["conditions"]["photos"] < 1000
    assert result.differences[0]["sets"]["untouched"]["outcome"] == "better"
    assert result.differences[0]["lost_classes"] == [2] and not result.ok
    assert (
        "new hardly ever recognises 2." in result.verdict and "is better than" not in result.verdict
    )


def test_an_early_look_is_topped_up_only_with_the_classes_that_a_model_has_not_read():
    labels = [0] * 500 + [1] * 500 + [2] * 9
    pixels = np.random.default_rng(0).integers(0, 255, (len(labels), 8, 8, 3), np.uint8)
    photos = ImageCollection.from_pixels("photos", pixels, labels, "abc")
    first = ClassSample(np.zeros(3, int), np.arange(3), np.zeros((1, 2, 3), bool))

    def find_errors(items):
        return np.array([[[False] * len(items), [item.label == 2 for item in items]]])

    sample = cover_classes(first, photos.items[:3], photos, find_errors)
    assert np.bincount(sample.labels).tolist() == [3, 2, 9]
    assert sample.errors.sum(axis=2).tolist() == [[0, 9]]


def test_one_lucky_answer_does_not_hide_a_lost_class():
    labels = np.array([0] * 8 + [1] * 8)
    errors = np.array([[[False] * 16, [False] * 10 + [True] * 6]])
    assert list_open_classes(ClassSample(labels, np.arange(16), errors), [0, 1]) == [1]


def test_photos_that_only_look_alike_can_be_stated_to_be_independent():
    said = simulate(120, {}, {}, kind="bursty")
    assert "the photos count as" in said.sample and "--duplicates identical" in said.next_step
    stated = simulate(120, {}, {}, kind="bursty", duplicates="identical", override_preflight=True)
    assert stated.sample == "It used all 120 photos."
