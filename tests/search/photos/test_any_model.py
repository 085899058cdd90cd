"""How `scan` works out a model's input and labels."""

import re
import textwrap
from pathlib import Path

import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from timm.data import ImageNetInfo
from torch.nn import functional

import gen_testing
from gen_testing import InputError
from gen_testing.runs.database import open_store
from gen_testing.training.networks import to_onnx
from gen_testing.utils.class_names import name_labels
from tests.support import photos
from tests.support.helpers import candidates
from tests.support.photos import Planted

MEAN, STD = (torch.tensor(v)[:, None, None] for v in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
IMAGENET = tuple(ImageNetInfo().label_descriptions())


class Nearest(torch.nn.Module):
    """Answers by the nearest crop, so it needs exactly the input that it was made for."""

    def __init__(self, prepare=lambda images: images, distort=lambda images: images.flip(1)):
        super().__init__()
        crops = Planted().known
        # Beside each crop stands a distorted one that counts for the next class.
        both = torch.stack([crops, distort(crops).roll(photos.COUNT, 0)], dim=1).flatten(0, 1)
        self.register_buffer("known", prepare(both).flatten(1))

    def forward(self, images):
        distances = (images.flatten(1)[:, None] - self.known).square().mean(dim=2)
        scores = -distances.sqrt().unflatten(1, (3, -1)).amin(dim=2)
        return 10 * (scores - scores.mean(dim=1, keepdim=True)) / self.known.std()


def scan(model, **flags):
    flags = {"conditions": "dim", "limit": 3, "quiet": True, "data": "photos"} | flags
    with open_store(Path(gen_testing.scan(model, out="run", **flags))) as store:
        return store.settings()


@pytest.mark.parametrize(
    ("prepare", "keys"),
    [
        (lambda x: x, {"range": (0, 1), "mean": None, "channels": "rgb"}),
        (lambda x: 255 * x, {"range": (0, 255), "mean": None}),
        (lambda x: (x - MEAN) / STD, {"mean": (0.485, 0.456, 0.406), "channels": "rgb"}),
        (lambda x: x.flip(1), {"range": (0, 1), "channels": "bgr"}),
    ],
)
def test_the_preprocessing_of_an_onnx_file_is_found_from_the_photos(prepare, keys):
    photos.write(shape=(96, 96))
    Path("m.onnx").write_bytes(to_onnx(Nearest(prepare), 3, photos.SIZE))
    settings = scan("m.onnx")
    assert settings.classifier.model_dump(include=set(keys)) == keys
    assert settings.data.image_size == photos.SIZE


def test_flags_state_the_input():
    photos.write(shape=(96, 120))
    model = Nearest(lambda x: (x - 0.3) / 2)
    settings = scan(model, mean=0.3, std="2", size="48x48", fit="stretch")
    assert (settings.classifier.mean, settings.classifier.std) == ((0.3,), (2,))
    assert gen_testing.report("run").runs[0]["preflight"]["real_accuracy"] == 1


def test_a_model_for_stretched_photos_gets_them_stretched():
    photos.write(shape=(48, 144))
    model = Nearest(distort=lambda x: functional.interpolate(x[..., 16:32], photos.SIZE))
    assert scan(model, size=48, preprocess="0-1").data.fit == "stretch"


def test_labels_in_another_order_stop_the_scan_with_the_order():
    photos.write()
    model = Planted()
    with pytest.raises(InputError, match=r"labels = \[2, 0, 1\]"):
        scan(lambda images: model(images).roll(1, 1))
    settings = scan(lambda x: model(x).roll(1, 1), config={"classifier": {"labels": [2, 0, 1]}})
    assert settings.classifier.labels == (2, 0, 1)


def test_a_timm_model_scans_wordnet_folders_and_names_its_other_answers(cli, hub):
    hub("timm/resnet18.a1_in1k", "model.safetensors")
    photos.write(shape=(224, 224), names=["suit", "n02124075", "n07920052"])
    flags = "--data", "photos", "--conditions", "noise,low-resolution", "--referee", "none"
    said = cli(
        "scan", "--classifier", "timm:resnet18.a1_in1k", *flags, "--limit", 8, "--out", "run"
    )
    assert "scan --out run --limit" in said.stdout
    found = gen_testing.report("run").runs[0]["photos"]
    assert found["read_right"] >= 3
    answers = [row["predicted_name"] for row in candidates("run") + found["wrong_untouched"]]
    assert answers and set(answers) <= set(name_labels(IMAGENET, 1000))


@pytest.mark.parametrize(("channels", "size", "classes"), [(3, 64, 10), (1, 28, 1000), (1, 28, 10)])
def test_generate_points_a_model_for_other_images_to_scan(refused, channels, size, classes):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(channels * size**2, classes))
    Path("m.onnx").write_bytes(to_onnx(model, channels, size))
    assert "gen-testing scan --classifier" in refused("generate", "--classifier", "m.onnx")


@pytest.mark.parametrize(
    ("build", "file", "wrap"),
    [
        (lambda: torchvision.models.resnet18(num_classes=3), "w.pth", lambda weights: weights),
        (
            lambda: torchvision.models.mobilenet_v3_small(num_classes=7),
            "it's.ckpt",
            lambda weights: {"state_dict": {f"module.{k}": v for k, v in weights.items()}},
        ),
        (lambda: timm.create_model("vit_tiny_patch16_224", num_classes=2), "w.safetensors", None),
    ],
)
def test_the_lines_in_a_state_dicts_refusal_load_it(cli, build, file, wrap):
    weights = build().state_dict()
    torch.save(wrap(weights), file) if wrap else save_file(weights, file)
    said = cli("scan", "--classifier", file, "--data", photos.write(), code=2).stderr
    exec(textwrap.dedent(re.search(r"model\.py:model\n\n(.*)", said, re.DOTALL)[1]), names := {})
    torch.testing.assert_close(names["model"].state_dict(), weights)


def test_a_model_that_takes_bytes_replays_a_suite_of_one_that_takes_floats():
    class TakesBytes(Nearest):
        def forward(self, images):
            return super().forward(images / 255)

    gen_testing.scan(Planted(), photos.write(), out="run", conditions="dim", limit=3)
    gen_testing.export("run", out="suite", include="all")
    example = torch.zeros(1, 3, photos.SIZE, photos.SIZE, dtype=torch.uint8)
    torch.export.save(torch.export.export(TakesBytes(), (example,)), "m.pt2")
    assert gen_testing.replay("suite", "m.pt2").control_accuracy == 1
