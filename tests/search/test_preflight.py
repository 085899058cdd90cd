"""Wrong preprocessing stops a search, and the advice that is given mends it."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import gen_testing
from gen_testing import InputError
from gen_testing.classifiers.onnx_adapter import OnnxAdapter
from gen_testing.data.dataset import Dataset
from gen_testing.probes.options import Acceptance
from gen_testing.search.preflight.checks import check_classifier
from gen_testing.utils.model_files import locate
from stylegan2_ada import load_generator, save_generator
from tests.support import planted
from tests.support.helpers import candidates, classifier_of

PLANTED = planted.Classifier()


def search(config, classifier, out="run", **flags):
    return gen_testing.generate(
        out, config=config, classifier=classifier, probes="first-flip", **flags
    )


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda x: PLANTED(x / 255), "0-255 input"),
        (lambda x: PLANTED((x + 1) / 2), "-1 to 1"),
        (lambda x: PLANTED(x * 0.3081 + 0.1307), "MNIST's normalisation"),
        (lambda x: PLANTED(x)[:, [1, 2, 0]], "with its labels in another order"),
        (lambda x: PLANTED(x / 255)[:, [1, 0, 2]], "0-255 input and its labels"),
    ],
)
def test_the_likely_cause_is_named_and_its_remedy_works(config, model, cause):
    with pytest.raises(InputError, match=cause) as caught:
        search(config, model)
    assert not Path("run").exists()
    keys = "\n".join(re.findall(r"\w+ = \[.*?\]", str(caught.value)))
    Path("mended.toml").write_text(f"base = '{config}'\n[classifier]\n{keys}")
    mended, right = search("mended.toml", model), search(config, None, "right")
    assert [row["seed"] for row in candidates(mended)] == [row["seed"] for row in candidates(right)]


def test_preprocessing_that_is_stated_wrongly_is_named(config):
    with pytest.raises(InputError, match=r"0-1 input.*leave out mean and std"):
        search({"base": str(config), "classifier": {"mean": 0.5, "std": 0.1}}, None)


def test_a_large_model_is_diagnosed_on_fewer_images(config):
    seen = []

    def large(images):
        seen.append(len(images))
        return PLANTED(images / 255)

    with pytest.raises(InputError, match="0-255 input"):
        search({"base": str(config), "classifier": {"resize": 170}}, large)
    assert sum(seen) < 10 * 81  # 81 typical images, and more than ten ways


def test_bgr_is_found(shared, cifar_test):
    resnet = classifier_of(shared / "classifiers/cifar10_mlperf_resnet8.h5", 10, cifar_test.images)
    typical = Dataset(cifar_test.images[::20], cifar_test.labels[::20], cifar_test.names)
    assert (
        "set range = [0, 255]." in check_classifier(resnet, typical, None, Acceptance()).problems[0]
    )

    colours = (
        np.eye(3, dtype=np.uint8).repeat(9, axis=0)[:, None, None].repeat(4, 1).repeat(4, 2) * 200
    )
    by_colour = classifier_of(lambda x: 9 * x.mean(dim=(2, 3)).flip(1), 3, colours)
    found = check_classifier(
        by_colour, Dataset(colours, np.arange(3).repeat(9), "rgb"), None, Acceptance()
    )
    assert "with BGR channels" in found.problems[0]
    assert 'set channels = "bgr".' in found.problems[0]


def test_chance_stops_and_an_override_shows_in_the_report(cli, config):
    def constant(images):
        return torch.tensor([[9.0, 0, 0]] * len(images))

    with pytest.raises(InputError, match=r"chance is 33%.*untrained.*--override-preflight"):
        search(config, constant)
    search(config, constant, override_preflight=True)
    search(config, constant, seeds=12)
    assert "was overridden" in cli("report", "run").stdout
    assert "was overridden" in Path("run/report.html").read_text("utf-8")
    assert gen_testing.report("run", offline=True)["runs"][0]["preflight"]["overridden"]


def test_an_override_that_was_not_needed_is_not_reported(cli, config):
    search(config, None, override_preflight=True)
    assert "overridden" not in cli("report", "run").stdout


def test_a_weak_model_is_only_warned_about(capsys):
    bundled = OnnxAdapter(locate("bundled:mnist-classifier.onnx"))

    def blind_to_four_classes(images):
        return bundled.run(images.numpy())["logits"] - 1e9 * (np.arange(10) < 4)

    search("mnist", blind_to_four_classes, seeds=0)
    assert (
        "reads 60% of typical generated images as their class, which is weak"
        in capsys.readouterr().err
    )


def test_a_classifier_that_is_never_sure_is_not_taken_for_robust(cli, config, capsys):
    search(config, lambda images: PLANTED(images).log_softmax(dim=1) / 1000)
    assert "sure enough of only 0%" in capsys.readouterr().err
    summary = cli("report", "run").stdout
    assert "No seed was accepted" in summary
    assert "--seeds" not in summary


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda x: PLANTED(x) + torch.rand(len(x), 3), "same images twice"),
        (lambda x: PLANTED(x + 0.3 * (len(x) < 5)), "others in its batch"),
    ],
)
def test_unsteady_answers_stop_a_search(config, model, cause):
    with pytest.raises(InputError, match=cause):
        search(config, model)


def test_a_collapsed_generator_is_caught_by_generate_and_by_doctor(cli, refused):
    generator = load_generator(locate("bundled:mnist-generator.safetensors"))
    generator.mapping.fc0.weight[:, : generator.z_dim] *= 0.005
    save_generator(generator, "collapsed")
    assert "has collapsed" in refused("generate", "--generator", "collapsed")
    found = json.loads(cli("doctor", "--generator", "collapsed", "--json", code=2).stdout)
    assert not found["ok"]
    assert "has collapsed" in found["preflight"]["problems"][0]


def test_real_images_tell_whether_the_generator_or_the_data_is_at_fault(cli, refused, shared):
    mnist = shared / "data/mnist"
    assert re.search(r"and (9\d|100)% of real images", cli("doctor", "--data", mnist).stdout)
    generator = load_generator(locate("bundled:mnist-generator.safetensors"))
    generator.mapping.embed.weight.zero_()
    save_generator(generator, "deaf")
    assert "the generator is the likely cause" in refused(
        "generate", "--generator", "deaf", "--data", mnist
    )
    np.savez(
        "noise.npz", images=np.random.RandomState(0).rand(300, 28, 28), labels=np.arange(300) % 10
    )
    assert "data.path is the likely cause" in refused("generate", "--data", "noise.npz")
